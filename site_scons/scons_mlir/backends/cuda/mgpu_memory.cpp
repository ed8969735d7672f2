// The functions that gpu.alloc, gpu.dealloc and gpu.host_register become.

#include "mgpu_memory.h"

#include "driver.h"
#include "scons_mlir/error.h"
#include "scons_mlir/memory.h"

#include <sys/mman.h>

namespace scons_mlir::cuda {
namespace {

using device::Address;

constexpr size_t pageSize = 4096;

struct Block {
  size_t bytes;
  bool isVisible; // to the device
  bool isRegistered = false;
};

/// Every block that the runtime has made for the program, on the host or on the device.
auto &blocks = *new std::map<Address, Block>; // a static Program may end after this file

std::pair<const Address, Block> *blockAt(Address address) {
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin())
    return nullptr;
  --after;
  return address < after->first + after->second.bytes ? &*after : nullptr;
}

/// By their starts: the ends of the ranges of its own memory that the program has registered.
auto &ownRanges = *new std::map<Address, Address>;

bool isInOwnRange(Address start, Address end) {
  const auto after = ownRanges.upper_bound(start);
  return after != ownRanges.begin() && end <= std::prev(after)->second;
}

template <bool managed> Address allocateVisible(size_t bytes) {
  const Driver &cuda = driver();
  CUdeviceptr address;
  cuda.checkAllocation(managed ? cuda.cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL)
                               : cuda.cuMemAlloc(&address, bytes),
                       bytes);
  blocks[address] = {bytes, true};
  return address;
}

void releaseVisible(Address address, size_t) noexcept {
  // An error here is one that an earlier call has reported, or that the next will.
  driver().cuStreamSynchronize(driver().stream);
  driver().cuMemFree(address);
  blocks.erase(address);
}

using memory::Pool;
Pool &onDevice = *new Pool(allocateVisible<false>, releaseVisible, Pool::Owner::Program);
Pool &managed = *new Pool(allocateVisible<true>, releaseVisible, Pool::Owner::Program);

/// The start of a ranked memref's descriptor. Its sizes, then its strides, follow.
struct Descriptor {
  Address allocated, aligned;
  int64_t offset;
};

/// The address of its first element, and the bytes up to the end of its last.
std::pair<Address, size_t> extent(int64_t rank, const Descriptor &memref, int64_t width) {
  const int64_t *sizes = &memref.offset + 1, *strides = sizes + rank;
  int64_t span = 1;
  for (int64_t axis = 0; axis < rank && span; ++axis)
    span = sizes[axis] ? span + (sizes[axis] - 1) * strides[axis] : 0;
  return {memref.aligned + memref.offset * width, span * width};
}

bool takesHostPointers() {
  const Driver &cuda = driver();
  int answer;
  cuda.check(cuda.cuDeviceGetAttribute(
                 &answer, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, cuda.device),
             "asking about the GPU");
  return answer;
}

CUresult hostRegister(Address start, size_t bytes, unsigned flags = 0) {
  static const bool mayRegister = takesHostPointers();
  if (!mayRegister)
    fail("this GPU and driver cannot use the host's address of registered memory, which "
         "gpu.host_register and the reference pipelines rely on. Build from tensors with "
         "pipeline=tuned, or allocate with gpu.alloc.");
  return driver().cuMemHostRegister(reinterpret_cast<void *>(start), bytes,
                                    CU_MEMHOSTREGISTER_DEVICEMAP | flags);
}

/// Programs free memory that is still registered, and malloc gives the same addresses new pages.
/// So it is registered afresh: with the range around it, as it may be a view of that.
void registerOwn(Address start, Address end) {
  const std::pair<Address, Address> wanted(start, end);
  if (isInOwnRange(start, end))
    std::tie(start, end) = *std::prev(ownRanges.upper_bound(start));
  std::erase_if(ownRanges, [&](const auto &range) {
    const bool overlaps = range.first < end && start < range.second;
    if (overlaps) {
      device::synchronize();
      driver().cuMemHostUnregister(reinterpret_cast<void *>(range.first));
    }
    return overlaps;
  });
  if (hostRegister(start, end - start) != CUDA_SUCCESS) { // some of that range may be gone
    std::tie(start, end) = wanted;
    driver().check(hostRegister(start, end - start), "registering host memory");
  }
  ownRanges[start] = end;
}

} // namespace

bool hostSharesMemory = false;

Address allocatePages(size_t bytes) {
  bytes = (bytes + pageSize - 1) / pageSize * pageSize;
  void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    fail("out of memory: cannot allocate ", bytes, " bytes");
  blocks[reinterpret_cast<Address>(start)] = {bytes, false};
  return reinterpret_cast<Address>(start);
}

void releasePages(Address address) noexcept {
  const Block block = blocks.extract(address).mapped();
  if (block.isRegistered) {
    // An error here is one that an earlier call has reported, or that the next will.
    driver().cuStreamSynchronize(driver().stream);
    driver().cuMemHostUnregister(reinterpret_cast<void *>(address));
  }
  munmap(reinterpret_cast<void *>(address), block.bytes);
}

bool makeKnownVisible(Address address) {
  auto *known = blockAt(address);
  if (known && !known->second.isVisible) {
    driver().check(hostRegister(known->first, known->second.bytes), "registering host memory");
    known->second.isVisible = known->second.isRegistered = true;
  }
  return known || isInOwnRange(address, address + 1);
}

Address nextKnown(Address address) {
  const auto first = [&](const auto &map) {
    const auto after = map.upper_bound(address);
    return after == map.end() ? ~Address() : after->first;
  };
  return std::min(first(blocks), first(ownRanges));
}

bool tryToRegister(Address start, size_t bytes, bool isWritable) {
  const CUresult status = hostRegister(start, bytes, isWritable ? 0 : CU_MEMHOSTREGISTER_READ_ONLY);
  if (status == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
    return false;
  driver().check(status, "registering host memory that a kernel gets. Put rewrites.host_register "
                         "after the kernels are outlined");
  return true;
}

extern "C" {

Address mgpuMemAlloc(uint64_t bytes, CUstream, bool hostShared) {
  hostSharesMemory |= hostShared;
  return (hostShared ? managed : onDevice).take(bytes);
}

void mgpuMemFree(Address address, CUstream) {
  if (hostSharesMemory) // the host may be the next to use the block
    device::synchronize();
  memory::release(address);
}

/// The runtime's blocks stay registered, as they are reused and registering is slow.
void mgpuMemHostRegisterMemRef(int64_t rank, Descriptor *memref, int64_t width) {
  hostSharesMemory = true;
  const auto [start, bytes] = extent(rank, *memref, width);
  if (!bytes)
    return;
  if (blockAt(start))
    makeKnownVisible(start);
  else
    registerOwn(start, start + bytes);
}

void mgpuMemHostUnregisterMemRef(int64_t rank, Descriptor *memref, int64_t width) {
  const auto [start, bytes] = extent(rank, *memref, width);
  device::synchronize();
  if (bytes && ownRanges.erase(start))
    driver().check(driver().cuMemHostUnregister(reinterpret_cast<void *>(start)),
                   "unregistering host memory");
}
}

} // namespace scons_mlir::cuda
