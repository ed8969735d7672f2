// Copying and filling memory.

#include "memory.h"

#include <string.h>

using namespace emulator;

namespace {

char *deviceSide(u64 address, u64 size, const char *role) {
  char *bytes = visibleBytes(address, size);
  if (!bytes)
    refuse(CUDA_ERROR_INVALID_VALUE, "the %s of %lu bytes at %#lx is %s", role, size, address,
           describeInvisible(address));
  return bytes;
}

char *hostSide(u64 address, u64, const char *role) {
  if (!address || deviceAddresses.contains(address))
    refuse(CUDA_ERROR_INVALID_VALUE, "the %s at %#lx is not host memory", role, address);
  return reinterpret_cast<char *>(address);
}

char *eitherSide(u64 address, u64 size, const char *role) {
  return (deviceAddresses.contains(address) ? deviceSide : hostSide)(address, size, role);
}

using Side = char *(u64 address, u64 size, const char *role);

CUresult copy(Side toSide, u64 to, Side fromSide, u64 from, u64 size, CUstream stream) {
  return api([&] {
    checkStream(stream);
    if (size)
      memmove(toSide(to, size, "copy's destination"), fromSide(from, size, "copy's source"), size);
  });
}

template <typename T> CUresult fill(u64 address, T value, u64 count, CUstream stream) {
  return api([&] {
    checkStream(stream);
    if (!count)
      return;
    require(address % sizeof(T) == 0, "a memset's address is not aligned to its elements");
    require(count <= ~0ul / sizeof(T), "a memset is larger than any memory");
    T *elements = reinterpret_cast<T *>(deviceSide(address, count * sizeof(T), "memset"));
    for (u64 i = 0; i < count; ++i)
      elements[i] = value;
  });
}

} // namespace

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(eitherSide, to, eitherSide, from, size, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return copy(deviceSide, to, hostSide, reinterpret_cast<u64>(from), size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(hostSide, reinterpret_cast<u64>(to), deviceSide, from, size, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
