// What backends/reference/interface.py calls for each result of the user's own chain.

#include "memref.h"

#include <vector>

extern "C" char *sconsMlirAllocate(size_t bytes);

/// The address of its elements in row-major order. Its first is at `first`, and `extents` has its
/// sizes and then its strides. One that needs no copy may be in the device's memory.
extern "C" char *sconsMlirContiguous(char *first, size_t width, size_t rank,
                                     const int64_t *extents) {
  const int64_t *sizes = extents, *strides = extents + rank;
  std::vector<int64_t> wanted(rank);
  int64_t count = 1;
  bool isContiguous = true;
  for (size_t axis = rank; axis--; count *= sizes[axis]) {
    wanted[axis] = count;
    isContiguous &= sizes[axis] == 1 || strides[axis] == count;
  }
  if (isContiguous || !count)
    return first;
  char *copy = sconsMlirAllocate(count * width);
  scons_mlir::copyStrided(width, rank, sizes, copy, wanted.data(), first, strides);
  return copy;
}
