#include "scons_mlir/device.h"

#include "driver.h"

namespace scons_mlir::device {

using cuda::driver;

const bool readsHostMemory = false;

Address allocate(size_t bytes) {
  const cuda::Driver &cuda = driver();
  CUdeviceptr address;
  cuda.check(cuda.cuMemAlloc(&address, bytes), "allocating ", std::to_string(bytes) + " bytes");
  cuda.check(cuda.cuMemsetD8Async(address, 0, bytes, cuda.stream), "clearing memory");
  return address;
}

void release(Address address, size_t) noexcept {
  // An error here is one that an earlier call has reported, or that the next will.
  driver().cuStreamSynchronize(driver().stream);
  driver().cuMemFree(address);
}

void upload(Address to, const void *from, size_t bytes) {
  // From pageable memory, the driver has taken its own copy by the time this returns.
  const cuda::Driver &cuda = driver();
  if (bytes)
    cuda.check(cuda.cuMemcpyHtoDAsync(to, from, bytes, cuda.stream), "copying to the GPU");
}

void download(void *to, Address from, size_t bytes) {
  const cuda::Driver &cuda = driver();
  if (bytes)
    cuda.check(cuda.cuMemcpyDtoHAsync(to, from, bytes, cuda.stream), "copying from the GPU");
  synchronize();
}

} // namespace scons_mlir::device
