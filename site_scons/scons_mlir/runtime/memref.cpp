#include "memref.h"

#include <cstring>

namespace scons_mlir {

void copyStrided(size_t width, size_t rank, const int64_t *sizes, char *to,
                 const int64_t *toStrides, const char *from, const int64_t *fromStrides) {
  if (rank == 0 || (rank == 1 && *toStrides == 1 && *fromStrides == 1)) {
    std::memmove(to, from, width * (rank ? *sizes : 1));
    return;
  }
  for (int64_t step = 0; step < *sizes; ++step)
    copyStrided(width, rank - 1, sizes + 1, to + step * *toStrides * int64_t(width), toStrides + 1,
                from + step * *fromStrides * int64_t(width), fromStrides + 1);
}

struct Unranked {
  int64_t rank;
  Descriptor *ranked;
};

/// A strided memref.copy. With it, only programs that print need MLIR's runner utilities.
extern "C" void memrefCopy(int64_t width, Unranked *from, Unranked *to) {
  const size_t rank = from->rank;
  copyStrided(width, rank, from->ranked->sizes(), to->ranked->first(width),
              to->ranked->strides(rank), from->ranked->first(width), from->ranked->strides(rank));
}

} // namespace scons_mlir
