#pragma once

#include <cstddef>
#include <cstdint>

namespace scons_mlir {

/// The start of a ranked memref's descriptor. Its sizes, then its strides, follow.
struct Descriptor {
  char *allocated, *aligned;
  int64_t offset;

  int64_t *sizes() { return &offset + 1; }
  int64_t *strides(size_t rank) { return sizes() + rank; }
  char *first(size_t width) const { return aligned + offset * int64_t(width); }
};

/// Copies elements of `width` bytes between two layouts of the same sizes.
void copyStrided(size_t width, size_t rank, const int64_t *sizes, char *to,
                 const int64_t *toStrides, const char *from, const int64_t *fromStrides);

} // namespace scons_mlir
