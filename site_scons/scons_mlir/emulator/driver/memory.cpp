// Allocating, freeing and registering memory.

#include "memory.h"

#include "settings.h"
#include "streams.h"

#include <linux/futex.h>
#include <map>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

using namespace emulator;

Range emulator::deviceAddresses;

namespace {

constexpr u64 rangeSize = 1ul << 40;
constexpr u64 allocationAlignment = 256;
/// Addresses left unused after each allocation, so that an overrun faults.
constexpr u64 gapSize = 2 << 20;
/// Poisoning all of a large model's weights would double the time that loading them takes.
constexpr u64 mostPoisonedBytes = 256 << 20;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// Holds the bytes of device memory, and is the address of managed memory.
Range backing;

struct Allocation {
  u64 size;
  bool managed;
};

struct HostRange {
  u64 size;
  bool isReadOnly;
};

struct Memory {
  std::map<u64, Allocation> allocations; ///< by their address in `backing`
  std::map<u64, HostRange> registered, forKernels;
  u64 allocatedBytes = 0;
  /// Moves on and wraps around, so that a freed address stays invalid for long.
  u64 cursor = 0;
};

Memory &memory() { return immortal<Memory>(); }
char *pointer(u64 address) { return reinterpret_cast<char *>(address); }

/// Managed memory has the same address for the host, the device and the emulator.
u64 toBacking(u64 address) {
  return deviceAddresses.contains(address) ? address - deviceAddresses.start + backing.start
                                           : address;
}

Range pagesOf(u64 address, u64 size) {
  const u64 start = address / pageSize * pageSize;
  return {start, roundUp(address + size, pageSize) - start};
}

/// The entry with the last key that is not above `address`.
template <typename Map> const typename Map::value_type *atOrBefore(const Map &map, u64 address) {
  auto after = map.upper_bound(address);
  return after == map.begin() ? nullptr : &*--after;
}

u64 findFreePages(u64 size) {
  Memory &all = memory();
  for (u64 start : {backing.start + all.cursor, backing.start}) {
    while (start + size + gapSize <= backing.end()) {
      const auto *last = atOrBefore(all.allocations, start + size + gapSize - 1);
      const u64 free = last ? roundUp(last->first + last->second.size + gapSize, gapSize) : 0;
      if (free <= start) {
        all.cursor = roundUp(start + size + gapSize, gapSize) - backing.start;
        return start;
      }
      start = free;
    }
  }
  return 0;
}

u64 allocate(u64 size, bool managed) {
  forbidDuringCapture("allocating memory");
  require(size > 0, "an allocation of 0 bytes");
  const u64 free = settings.memoryBytes - memory().allocatedBytes;
  const Range pages = {size <= free ? findFreePages(roundUp(size, pageSize)) : 0,
                       roundUp(size, pageSize)};
  if (!pages.start || mprotect(pointer(pages.start), pages.size, PROT_READ | PROT_WRITE))
    refuse(CUDA_ERROR_OUT_OF_MEMORY, "cannot allocate %lu bytes, with %lu free", size, free);
  madvise(pointer(pages.start), pages.size, MADV_HUGEPAGE);
  memset(pointer(pages.start), poison, std::min(pages.size, mostPoisonedBytes));

  const u64 address = pages.end() - roundUp(size, allocationAlignment); // up against the gap
  memory().allocations[address] = {size, managed};
  memory().allocatedBytes += size;
  return managed ? address : address - backing.start + deviceAddresses.start;
}

/// Has the kernel add 0 to the word there, which fails where a store of ours would crash.
bool isWritable(u64 address) {
  u32 unwatched = 0;
  return syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, 0, address / 4 * 4,
                 FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

} // namespace

void emulator::reserveAddresses() {
  void *reserved = mmap(nullptr, 2 * rangeSize + gapSize, PROT_NONE, anonymous, -1, 0);
  if (reserved == MAP_FAILED)
    refuse(CUDA_ERROR_OUT_OF_MEMORY, "cannot reserve 2 TiB of addresses; lift `ulimit -v`");
  deviceAddresses = {roundUp(reinterpret_cast<u64>(reserved), gapSize), rangeSize};
  backing = {deviceAddresses.end(), rangeSize};
}

Region emulator::regionAround(u64 address) {
  const u64 place = toBacking(address);
  if (backing.contains(place)) {
    const auto *allocation = atOrBefore(memory().allocations, place);
    if (!allocation)
      return {};
    const u64 offset = place - allocation->first, size = allocation->second.size;
    const u64 padded = roundUp(size, allocationAlignment);
    if (offset > padded)
      return {};
    return {{address - offset, size}, pointer(allocation->first), false, false, padded - size};
  }
  for (const auto *ranges : {&memory().registered, &memory().forKernels})
    if (const auto *range = atOrBefore(*ranges, address))
      if (const auto &[start, host] = *range; address - start <= host.size)
        return {
            {start, host.size}, pointer(start), host.isReadOnly, ranges == &memory().forKernels};
  return {};
}

char *emulator::visibleBytes(u64 address, u64 size) {
  const Region region = regionAround(address);
  const bool isVisible = region.bytes && region.addresses.contains(address, size);
  return isVisible ? region.bytes + (address - region.addresses.start) : nullptr;
}

const char *emulator::describeInvisible(u64 address) {
  if (visibleBytes(address, 0))
    return "too near the end of its buffer";
  if (backing.contains(toBacking(address)))
    return "device memory that is freed or was never allocated";
  return address ? "host memory that is not registered" : "null";
}

char *emulator::allocateForKernels(u64 size, u64 alignment, bool isReadOnly) {
  void *bytes;
  // The further byte keeps one region from ending where the next starts.
  if (size > settings.memoryBytes || posix_memalign(&bytes, std::max(alignment, 16ul), size + 1))
    return nullptr;
  memory().forKernels[reinterpret_cast<u64>(bytes)] = {size, isReadOnly};
  return static_cast<char *>(bytes);
}

bool emulator::freeForKernels(u64 address) {
  const bool isKnown = memory().forKernels.erase(address);
  if (isKnown)
    free(pointer(address));
  return isKnown;
}

char *emulator::mapPages(u64 size) {
  void *mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, anonymous, -1, 0);
  return mapped == MAP_FAILED ? nullptr : static_cast<char *>(mapped);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return api([&] { output(address) = allocate(size, false); });
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
  return api([&] {
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST,
            "cuMemAllocManaged needs CU_MEM_ATTACH_GLOBAL or CU_MEM_ATTACH_HOST");
    output(address) = allocate(size, true);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return api([&] {
    if (!address)
      return;
    forbidDuringCapture("cuMemFree");
    const auto found = memory().allocations.find(toBacking(address));
    require(found != memory().allocations.end() &&
                found->second.managed == backing.contains(address),
            "cuMemFree was given an address that is already freed or starts no allocation");
    const Range pages = pagesOf(found->first, found->second.size);
    mmap(pointer(pages.start), pages.size, PROT_NONE, anonymous | MAP_FIXED, -1, 0);
    memory().allocatedBytes -= found->second.size;
    memory().allocations.erase(found);
  });
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return api([&] {
    output(total) = settings.memoryBytes;
    output(free) = *total - memory().allocatedBytes;
  });
}

CUresult cuMemHostRegister(void *host, size_t size, unsigned flags) {
  return api([&] {
    forbidDuringCapture("cuMemHostRegister");
    const Range range = {reinterpret_cast<u64>(host), size};
    require(host && range.end() > range.start, "cuMemHostRegister was given no memory");
    require(flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY, "cuMemHostRegister was given unknown flags");
    require(!backing.contains(toBacking(range.start)), "cuMemHostRegister was given device memory");
    const auto *last = atOrBefore(memory().registered, range.end() - 1);
    if (last && last->first + last->second.size > range.start)
      throw CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED; // quietly: callers may expect it
    require((flags & CU_MEMHOSTREGISTER_READ_ONLY) ||
                (isWritable(range.start) && isWritable(range.end() - 1)),
            "memory that is not writable can be registered only with CU_MEMHOSTREGISTER_READ_ONLY");
    memory().registered[range.start] = {size, bool(flags & CU_MEMHOSTREGISTER_READ_ONLY)};
  });
}

CUresult cuMemHostUnregister(void *host) {
  return api([&] {
    if (!memory().registered.erase(reinterpret_cast<u64>(host)))
      refuse(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "no registered range starts at %p", host);
  });
}
