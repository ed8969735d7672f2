#pragma once

#include "bus_errors.h"
#include "touches.h"

#include <memory>
#include <optional>
#include <string>
#include <sys/stat.h>

namespace scons_mlir {

/// The bytes of a file that someone may overwrite or truncate while they are in use.
///
/// A small file is copied. A large one is mapped, and so follows the file: what was read from it
/// counts only if `requireUnchanged` passes afterwards.
class WeightFile {
public:
  /// Waits for a write that is under way. Errors do not name the file: the caller adds that.
  explicit WeightFile(const std::string &path);
  WeightFile(const WeightFile &) = delete;
  ~WeightFile() { release(); }

  std::string_view bytes() const { return content; }
  void requireUnchanged();

  /// For `Array::owner`.
  static std::shared_ptr<const void> asOwner(std::shared_ptr<WeightFile> file);
  /// The mapped file behind such an owner. Null for a copy, and for any other owner.
  static std::shared_ptr<WeightFile> mappedBy(const std::shared_ptr<const void> &owner);

private:
  bool awaitWriters();
  void copy();
  bool isAsSeen();
  bool wasOnlyTouched();
  void release() noexcept;

  std::string path;
  int descriptor = -1;
  struct stat seen = {};
  bool hasChanged = false;
  std::optional<Touches> touches;
  std::string_view content;
  bus_errors::Region *region = nullptr;
};

} // namespace scons_mlir
