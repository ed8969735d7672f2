// The device of the reference pipelines: buffers are host memory, which the program registers.

#include "driver.h"
#include "mgpu_memory.h"

#include <cstring>

namespace scons_mlir::device {

// A mapped file or a caller's array may be read-only or share a page, which the driver may refuse.
const bool readsHostMemory = false;

Address allocate(size_t bytes) { return cuda::allocatePages(bytes); }

void release(Address address, size_t) noexcept { cuda::releasePages(address); }

void upload(Address to, const void *from, size_t bytes) {
  synchronize();
  std::memcpy(reinterpret_cast<void *>(to), from, bytes);
}

void download(void *to, Address from, size_t bytes) {
  // Not memcpy: an entry may return what it allocated with gpu.alloc.
  const cuda::Driver &cuda = cuda::driver();
  synchronize();
  if (bytes)
    cuda.check(cuda.cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to), from, bytes, cuda.stream),
               "copying a result");
  synchronize();
}

} // namespace scons_mlir::device
