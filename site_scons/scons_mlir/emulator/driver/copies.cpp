// Copying and filling memory.

#include "counts.h"
#include "memory.h"
#include "streams.h"

#include <algorithm>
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

/// A node of a graph may find that its memory has been freed since the capture.
Work faultingIfRefused(Work work) {
  return [work] {
    try {
      work();
    } catch (CUresult) {
      poisonContext(CUDA_ERROR_ILLEGAL_ADDRESS);
    }
  };
}

void countTransfer(u64 to, u64 from, u64 size) {
  const bool isUpload = deviceAddresses.contains(to);
  if (isUpload == deviceAddresses.contains(from))
    return;
  ++(isUpload ? counts().uploads : counts().downloads);
  (isUpload ? counts().uploadedBytes : counts().downloadedBytes) += size;
}

CUresult copy(Side *toSide, u64 to, Side *fromSide, u64 from, u64 size, CUstream handle) {
  return api([&] {
    Stream &stream = *checkStream(handle);
    if (!size)
      return;
    const auto destination = [=] { return toSide(to, size, "copy's destination"); };
    const auto source = [=] { return fromSide(from, size, "copy's source"); };
    destination();
    source();
    stream.enqueue(faultingIfRefused([=] {
      memmove(destination(), source(), size);
      countTransfer(to, from, size);
    }));
    if (!stream.capture && !visibleBytes(to, size)) // a copy to pageable memory blocks the host
      stream.awaitFirst(stream.queued);
  });
}

template <typename T> CUresult fill(u64 address, T value, u64 count, CUstream handle) {
  return api([&] {
    Stream &stream = *checkStream(handle);
    if (!count)
      return;
    require(address % sizeof(T) == 0, "a memset's address is not aligned to its elements");
    require(count <= ~0ul / sizeof(T), "a memset is larger than any memory");
    const auto elements = [=] {
      return reinterpret_cast<T *>(deviceSide(address, count * sizeof(T), "memset"));
    };
    elements();
    stream.enqueue(faultingIfRefused([=] { std::fill_n(elements(), count, value); }));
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
