#include "scons_mlir/device.h"

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

/// Sends a buffer to the pipe that `check` reads: a line that describes it, then its bytes.
[[maybe_unused]] static void trace(const char *kernel, const char *element, int64_t width,
                                   int64_t address, std::initializer_list<int64_t> sizes,
                                   std::initializer_list<int64_t> strides) {
  static FILE *pipe = fdopen(std::atoi(std::getenv("SCONS_MLIR_TRACE")), "wb");
  int64_t span = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes.begin()[axis] == 0)
      return;
    span += (sizes.begin()[axis] - 1) * strides.begin()[axis];
  }
  std::fprintf(pipe, "%s %s %ld %ld", kernel, element, width, span);
  for (const auto &extents : {sizes, strides})
    for (const int64_t extent : extents)
      std::fprintf(pipe, " %ld", extent);
  std::fputc('\n', pipe);
  void *bytes = std::malloc(span * width);
  scons_mlir::device::download(bytes, address, span * width);
  std::fwrite(bytes, width, span, pipe);
  std::free(bytes);
  std::fflush(pipe);
}
