#include "watch.h"

#include "counts.h"
#include "faults.h"
#include "memory.h"

#include <algorithm>
#include <array>
#include <stdio.h>
#include <string.h>
#include <unordered_map>

using namespace emulator;

alignas(1024) char emulator::watchedShared[sharedCapacity];

namespace {

constexpr u64 sectorSize = 32;
constexpr u32 bankCount = 32, bankWidth = 4;

/// The bytes of global memory that the launch has touched: a word for each sector.
class Footprint {
public:
  u32 &sectorAt(u64 address) {
    const u64 number = address / pageSize;
    auto &recent = recentPages[number % recentPages.size()];
    if (recent.first != number || !recent.second)
      recent = {number, &pages[number]};
    return (*recent.second)[address % pageSize / sectorSize];
  }

private:
  using Page = std::array<u32, pageSize / sectorSize>;
  std::unordered_map<u64, Page> pages;
  std::array<std::pair<u64, Page *>, 256> recentPages = {};
};

/// Who has used a byte of shared memory since the last barrier.
struct Users {
  u64 phase;
  u32 readingWarps, writingWarps;
};

struct LaneAccess {
  u64 address, bytes;
};

const Launch *launch;
KernelCounts *kernelCounts;
Footprint *footprint;
/// For each parameter, what the kernel may touch through it. It starts at 0 where that is unknown.
std::vector<Range> *bounds;
Users sharedUsers[sharedCapacity];
u64 phase;
/// What the lanes of the running warp wait to do.
LaneAccess waiting[warpSize];
const Site *waitingSites[warpSize];

const char *verb(const Site &site) { return site.kind == Access::Load ? "reads" : "writes"; }

bool isShared(u64 address) {
  return address - reinterpret_cast<u64>(watchedShared) < sharedCapacity;
}

u32 byteMask(u64 address, u64 bytes) { return ((1ul << bytes) - 1) << address % sectorSize; }

template <typename T> T argument(u32 position) {
  T value;
  memcpy(&value, launch->parameters[position], sizeof value);
  return value;
}

/// As far as the buffer's type reaches; failing that, the allocation that it lies in.
Range boundsOf(u32 position) {
  const Parameter &parameter = launch->kernel.parameters[position];
  if (!parameter.pointerAlignment)
    return {};
  const u64 start = argument<u64>(position);
  const Range allocation = allocationAround(start);
  if (!parameter.elementBytes || !allocation.start)
    return allocation;
  const auto extent = [&](u32 index) {
    const long given = parameter.sizesAndStrides[index];
    return given >= 0 ? given : argument<long>(~given);
  };
  u64 elements = 1;
  for (u32 axis = 0; axis < parameter.rank && elements; ++axis) {
    const long size = extent(axis), stride = extent(parameter.rank + axis);
    if (stride < 0)
      return allocation;
    elements = size > 0 ? elements + (size - 1) * stride : 0;
  }
  return {start, std::min(elements * parameter.elementBytes, allocation.end() - start)};
}

/// The parameter through which the kernel may touch this address, or the count of parameters.
u32 parameterAt(u64 address) {
  const auto holds = [&](const Range &range) { return range.contains(address); };
  return std::ranges::find_if(*bounds, holds) - bounds->begin();
}

void checkWithin(Range range, u64 address, u64 bytes, const Site &site) {
  if (address >= range.start && bytes <= range.size && address - range.start <= range.size - bytes)
    return;
  char what[32] = "a shared array";
  if (site.parameter >= 0)
    snprintf(what, sizeof what, "argument %d", site.parameter);
  raiseFault(CUDA_ERROR_ILLEGAL_ADDRESS,
             "out of bounds: it %s %lu bytes at offset %ld of %s, which has %lu", verb(site), bytes,
             long(address - range.start), what, range.size);
}

/// Two warps that write the same byte may well write the same value, so that alone passes.
void checkForRace(u64 offset, u64 bytes, const Site &site) {
  const u32 warp = 1u << currentThread->warp->number;
  const bool loads = site.kind == Access::Load;
  for (u64 byte = offset; byte < offset + bytes; ++byte) {
    Users &users = sharedUsers[byte];
    if (users.phase != phase)
      users = {phase, 0, 0};
    if (const u32 others = (loads ? users.writingWarps : users.readingWarps) & ~warp)
      raiseFault(CUDA_ERROR_LAUNCH_FAILED,
                 "missing barrier: it %s byte %lu of shared memory, which warp %u has %s since the "
                 "last one",
                 verb(site), byte, __builtin_ctz(others), loads ? "written" : "read");
    (loads ? users.readingWarps : users.writingWarps) |= warp;
  }
}

void checkAccess(u64 address, u64 bytes, const Site &site) {
  if (address % site.width)
    faultMisaligned(address, site.width);
  const u64 shared = reinterpret_cast<u64>(watchedShared);
  if (site.parameter >= 0) {
    if (const Range range = (*bounds)[site.parameter]; range.start)
      checkWithin(range, address, bytes, site);
  } else if (site.sharedOffset >= 0) {
    const u32 rest = launch->sharedBytes - std::min<u32>(site.sharedOffset, launch->sharedBytes);
    checkWithin({shared + site.sharedOffset, site.sharedBytes ? site.sharedBytes : rest}, address,
                bytes, site);
  } else if (isShared(address)) {
    checkWithin({shared, launch->sharedBytes}, address, bytes, site);
  } else if (parameterAt(address) == bounds->size() && allocationAround(address).start) {
    raiseFault(CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: it %s memory of none of its arguments",
               verb(site));
  }
  if (isShared(address) && site.kind != Access::Atomic)
    checkForRace(address - shared, bytes, site);
}

void countGlobal(const Site &site, const LaneAccess *accesses, u32 count) {
  std::vector<GlobalCounts> &all = kernelCounts->global;
  const u32 parameter = site.parameter >= 0 ? site.parameter : parameterAt(accesses->address);
  GlobalCounts &counted = parameter < bounds->size() ? all[parameter] : all.back();
  std::pair<u64, u32> sectors[warpSize];
  u32 sectorCount = 0;
  for (u32 lane = 0; lane < count; ++lane) {
    const auto [address, bytes] = accesses[lane];
    counted.reads += site.kind == Access::Store ? 0 : bytes;
    counted.writes += site.kind == Access::Load ? 0 : bytes;
    u32 after = sectorCount;
    while (after && sectors[after - 1].first != address / sectorSize)
      --after;
    if (!after) {
      sectors[sectorCount] = {address / sectorSize, 0};
      after = ++sectorCount;
    }
    sectors[after - 1].second |= byteMask(address, bytes);
  }
  ++counted.requests;
  for (u32 i = 0; i < sectorCount; ++i) {
    const auto [sector, used] = sectors[i];
    u32 &touched = footprint->sectorAt(sector * sectorSize);
    counted.fetched += sectorSize;
    counted.fetchedUsed += __builtin_popcount(used);
    counted.traffic += touched ? 0 : sectorSize;
    counted.trafficUsed += __builtin_popcount(used & ~touched);
    touched |= used;
  }
}

/// The banks serve 128 bytes at a time: a whole warp's words, half a warp's 8 bytes each, or a
/// quarter's 16. Within those, each further word of one bank costs another pass.
void countShared(const Site &site, const LaneAccess *accesses) {
  const u32 together = bankCount * bankWidth / std::max(site.width, bankWidth);
  u64 conflicts = 0;
  for (u32 first = 0; first < warpSize; first += together) {
    u32 words[bankCount][warpSize], wordCount[bankCount] = {}, passes = 1;
    for (u32 lane = first; lane < first + together; ++lane) {
      // Wider accesses are aligned, so their first words collide exactly when the others do.
      const u32 word = accesses[lane].address / bankWidth, bank = word % bankCount;
      u32 *end = words[bank] + wordCount[bank];
      if (accesses[lane].bytes && std::find(words[bank], end, word) == end) {
        *end = word;
        passes = std::max(passes, ++wordCount[bank]);
      }
    }
    conflicts += passes - 1;
  }
  ++kernelCounts->sharedRequests;
  kernelCounts->bankConflicts += conflicts;
  kernelCounts->bankConflictsInLoops += site.isInLoop ? conflicts : 0;
}

} // namespace

void emulator::watchLaunch(const Launch &next) {
  launch = &next;
  const u32 parameterCount = next.kernel.parameterCount;
  kernelCounts = &counts().kernels[next.kernel.name];
  ++kernelCounts->launches;
  if (kernelCounts->global.size() <= parameterCount) // modules may use one name for several
    kernelCounts->global.resize(parameterCount + 1);
  footprint = &(immortal<Footprint>() = {});
  bounds = &(immortal<std::vector<Range>>() = {});
  for (u32 position = 0; position < parameterCount; ++position)
    bounds->push_back(boundsOf(position));
}

void emulator::watchBarrier() { ++phase; }

void emulator::watchAccess(const Site *site, const char *pointer, u64 bytes) {
  const u32 lane = currentThread->lane;
  const u64 address = reinterpret_cast<u64>(pointer);
  const bool mayBeLocal = site->parameter < 0 && site->sharedOffset < 0;
  if (lane >= site->lanes || (mayBeLocal && isOnOwnStack(address)))
    bytes = 0;
  if (bytes)
    checkAccess(address, bytes, *site);
  waiting[lane] = {address, bytes};
  waitingSites[lane] = site;
  waitFor(Request::of(Stop::Access, site->rank), 0);
}

void emulator::watchRequest(u32 lanes) {
  const Site &site = *waitingSites[__builtin_ctz(lanes)];
  // What is wider than one instruction can move takes several requests.
  for (u64 done = 0;; done += site.width) {
    LaneAccess global[warpSize], shared[warpSize] = {};
    u32 globalCount = 0;
    bool anyShared = false;
    for (u32 left = lanes; left; left &= left - 1) {
      const u32 lane = __builtin_ctz(left);
      const auto [address, bytes] = waiting[lane];
      if (bytes <= done)
        continue;
      const LaneAccess part = {address + done, std::min<u64>(bytes - done, site.width)};
      anyShared |= isShared(address);
      (isShared(address) ? shared[lane] : global[globalCount++]) = part;
    }
    if (!globalCount && !anyShared)
      return;
    if (globalCount)
      countGlobal(site, global, globalCount);
    if (anyShared)
      countShared(site, shared);
  }
}
