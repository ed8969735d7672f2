#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace scons_mlir::device {
/// As in device.h, whose own headers would take most of the time to compile this.
void download(void *to, uint64_t from, size_t bytes);
} // namespace scons_mlir::device

/// Prints a line that describes a buffer, then its bytes. Only standard output passes any runner.
[[maybe_unused]] static void trace(const char *kernel, const char *element, int64_t width,
                                   int64_t address, std::initializer_list<int64_t> sizes,
                                   std::initializer_list<int64_t> strides) {
  int64_t span = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes.begin()[axis] == 0)
      return;
    span += (sizes.begin()[axis] - 1) * strides.begin()[axis];
  }
  void *bytes = std::malloc(span * width);
  scons_mlir::device::download(bytes, address, span * width); // first, as kernels may print
  std::printf("\nscons-mlir-trace %s %s %ld %ld", kernel, element, width, span);
  for (const auto &extents : {sizes, strides})
    for (const int64_t extent : extents)
      std::printf(" %ld", extent);
  std::putchar('\n');
  std::fwrite(bytes, width, span, stdout);
  std::free(bytes);
  std::fflush(stdout);
}
