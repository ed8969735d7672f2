#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace scons_mlir {

/// An element type, with its name in each format.
struct Element {
  std::string_view name;
  std::string_view npy;
  std::string_view safetensors;
  size_t width;

  static const Element &named(std::string_view mlirName);
  bool operator==(const Element &other) const { return name == other.name; }
};

struct Type {
  static constexpr int64_t open = -1;

  const Element *element;
  /// `open` where any size will do.
  std::vector<int64_t> shape;

  size_t count() const;
  size_t bytes() const { return count() * element->width; }
  bool isStatic() const;
  bool accepts(const Type &given) const;
  /// As MLIR writes it, such as 2x?xf32.
  std::string spelling() const;
};

/// Contiguous, row-major data on the host.
struct Array {
  Type type;
  const void *data;
  /// Keeps `data` alive. Empty where the caller does.
  std::shared_ptr<const void> owner;

  /// A new array, and where to write its elements.
  static std::pair<Array, char *> allocate(Type type);
  /// Any element as a double. A complex number gives its real part.
  double at(size_t position) const;
};

} // namespace scons_mlir
