#include "watch.h"

#include "../driver/counts.h"
#include "../driver/driver.h"
#include "../driver/memory.h"
#include "faults.h"

#include <algorithm>
#include <array>
#include <stdio.h>
#include <unordered_map>

using namespace emulator;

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
  u32 warps[2][2]; ///< By whether the access was strong, and then whether it wrote.
};

/// The last store to a byte of shared memory. Time counts the proxy fences of all threads.
struct LastStore {
  u64 time, phase;
  u32 thread;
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
LastStore lastStores[sharedCapacity];
u64 proxyTime, blockStartTime;
/// Of the last proxy fence of each thread, and of each warp.
u64 proxyFenceTimes[mostThreads], proxyFencePhases[mostWarps];

const char *verb(const Site &site) { return site.kind == Access::Load ? "reads" : "writes"; }

u32 byteMask(u64 address, u64 bytes) { return ((1ul << bytes) - 1) << address % sectorSize; }

/// As far as the buffer's type reaches; failing that, the allocation that it lies in.
Range boundsOf(u32 position) {
  const std::vector<i64> &extents = launch->kernel.parameters[position].extents;
  const u64 start = launch->argument(position);
  const Range allocation = regionAround(start).addresses;
  if (extents.empty() || !allocation.start)
    return allocation;
  const auto extent = [&](u32 index) {
    const i64 given = extents[1 + index];
    return given >= 0 ? given : i64(launch->argument(~given));
  };
  const u32 rank = extents.size() / 2;
  u64 elements = 1;
  for (u32 axis = 0; axis < rank && elements; ++axis) {
    const i64 size = extent(axis), stride = extent(rank + axis);
    if (stride < 0)
      return allocation;
    elements = size > 0 ? elements + (size - 1) * stride : 0;
  }
  return {start, std::min(elements * extents[0], allocation.end() - start)};
}

/// What the kernel may touch through an address of this origin. It starts at 0 if that is unknown.
Range boundsOf(const Site &site, Origin origin) {
  const Kernel &kernel = launch->kernel;
  const bool mayBeLoaded = site.origins.back() == loadedOrigin;
  if (origin < kernel.parameters.size()) // a kernel with extents takes no address from memory
    return mayBeLoaded && kernel.parameters[origin].extents.empty() ? Range{} : (*bounds)[origin];
  if (mayBeLoaded)
    return {};
  const Range array = kernel.sharedArrays[origin - kernel.parameters.size()];
  return {windowOf(Space::Shared) + array.start,
          array.size ? array.size : launch->dynamicSharedBytes};
}

/// The parameter through which the site touches this address, or the count of parameters.
u32 parameterAt(const Site &site, u64 address) {
  for (const Origin origin : site.origins)
    if (origin < bounds->size() && (*bounds)[origin].contains(address))
      return origin;
  const auto holds = [&](const Range &range) { return range.contains(address); };
  return std::ranges::find_if(*bounds, holds) - bounds->begin();
}

/// The access must stay in one of the buffers that its address may come from.
void checkBounds(const Warp &warp, u32 lane, const Site &site, LaneAccess access) {
  const u64 needed = std::min<u64>(access.bytes, site.neededBytes);
  Origin left = noOrigin;
  for (const Origin origin : site.origins) {
    const Range range = boundsOf(site, origin);
    if (range.contains(access.address, needed))
      return;
    const bool isInSpace = isIn(Space::Shared, range.start) == isIn(Space::Shared, access.address);
    if (range.start && isInSpace && left == noOrigin)
      left = origin;
  }
  if (left == noOrigin || regionAround(access.address).isKernelsOwn)
    return;
  const Range range = boundsOf(site, left);
  char what[32] = "a shared array";
  if (left < bounds->size())
    snprintf(what, sizeof what, "argument %u", left);
  const u64 offset = access.address - range.start;
  raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
             "out of bounds: it %s %lu bytes at offset %ld of %s, which has %lu", verb(site),
             access.bytes, left < bounds->size() ? i64(offset) : i32(offset), what, range.size);
}

/// Two warps that write the same byte may well write the same value, so that alone passes. So do
/// two strong accesses.
void checkForRace(const Warp &warp, u32 lane, const Site &site, LaneAccess access) {
  const u32 self = 1u << warp.number;
  const u64 offset = access.address - windowOf(Space::Shared);
  const bool loads = site.kind == Access::Load;
  for (u64 byte = offset; byte < std::min<u64>(offset + access.bytes, sharedCapacity); ++byte) {
    Users &users = sharedUsers[byte];
    if (users.phase != phase)
      users = {phase, {}};
    const auto &[weak, strong] = users.warps;
    const u32 readers = loads ? 0 : weak[0] | (site.isStrong ? 0 : strong[0]);
    const u32 writers = site.isStrong ? weak[1] : (loads ? weak[1] : 0) | strong[1];
    if (const u32 others = (readers | writers) & ~self)
      raiseFault(warp, lane, CUDA_ERROR_LAUNCH_FAILED,
                 "missing barrier: it %s byte %lu of shared memory, which warp %u has %s since the "
                 "last one",
                 verb(site), byte, firstOf(others),
                 writers >> firstOf(others) & 1 ? "written" : "read");
    users.warps[site.isStrong][!loads] |= self;
    if (!loads)
      lastStores[byte] = {proxyTime, phase, warp.number * warpSize + lane};
  }
}

/// The fence may be the writer's, or the reader's after the barrier between them.
void checkProxyFence(const Warp &warp, u32 offset) {
  for (u32 byte = offset; byte < offset + sizeof(Chunk); ++byte) {
    const LastStore &last = lastStores[byte];
    if (last.time >= blockStartTime && proxyFenceTimes[last.thread] <= last.time &&
        proxyFencePhases[warp.number] <= last.phase)
      raiseFault(warp, 0, CUDA_ERROR_LAUNCH_FAILED,
                 "missing fence.proxy.async: wgmma reads byte %u of shared memory, which thread %u "
                 "has written since its last one",
                 byte, last.thread);
  }
}

void checkChunkForRace(const Warp &warp, u32 offset) {
  checkForRace(warp, 0, {Space::Shared, Access::Load, sizeof(Chunk), 0},
               {windowOf(Space::Shared) + offset, sizeof(Chunk)});
}

/// A descriptor's origin is lost in its bit fields, so its start address tells the array.
Range sharedArrayAround(u32 start) {
  for (Range array : launch->kernel.sharedArrays) {
    array.size = array.size ? array.size : launch->dynamicSharedBytes;
    if (array.contains(start))
      return array;
  }
  return {start, 0};
}

void countGlobal(const Site &site, const LaneAccess *accesses, u32 count) {
  std::vector<GlobalCounts> &all = kernelCounts->global;
  const u32 parameter = parameterAt(site, accesses->address);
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
  const u32 together = bankCount * bankWidth / std::max(site.bytes, bankWidth);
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
  const u32 parameterCount = next.kernel.parameters.size();
  kernelCounts = &counts().kernels[next.kernel.name];
  ++kernelCounts->launches;
  kernelCounts->blocks += next.gridSize.count();
  if (kernelCounts->global.size() <= parameterCount) // modules may use one name for several
    kernelCounts->global.resize(parameterCount + 1);
  footprint = &(immortal<Footprint>() = {});
  bounds = &(immortal<std::vector<Range>>() = {});
  for (u32 position = 0; position < parameterCount; ++position)
    bounds->push_back(boundsOf(position));
}

void emulator::watchBlock() { blockStartTime = ++proxyTime; }

void emulator::watchBarrier() { ++phase; }

void emulator::watchProxyFence(Warp &warp, const Instruction &, u32 lanes) {
  ++proxyTime;
  for (const u32 lane : Each{lanes})
    proxyFenceTimes[warp.number * warpSize + lane] = proxyTime;
  proxyFencePhases[warp.number] = phase;
}

void emulator::watchProductOperand(const Warp &warp, PendingProduct &product, u32 start,
                                   std::span<const u32> offsets) {
  const Range array = sharedArrayAround(start);
  product.phase = phase;
  for (const u32 offset : offsets) {
    if (!array.contains(offset, sizeof(Chunk)))
      raiseFault(
          warp, 0, CUDA_ERROR_ILLEGAL_ADDRESS,
          "out of bounds: wgmma reads 16 bytes at offset %d of a shared array, which has %lu",
          i32(offset - array.start), array.size);
    checkChunkForRace(warp, offset);
    checkProxyFence(warp, offset);
  }
}

void emulator::watchProductEnd(const Warp &warp, const PendingProduct &product) {
  if (product.phase != phase)
    for (const u32 offset : product.offsets)
      checkChunkForRace(warp, offset);
}

void emulator::countMultiplyAdds(Warp &, const Instruction &instruction, u32 lanes) {
  kernelCounts->multiplyAdds += instruction.constant * __builtin_popcount(lanes);
}

void emulator::countTensorMultiplyAdds(Warp &, const Instruction &instruction, u32) {
  kernelCounts->tensorMultiplyAdds += instruction.constant;
}

void emulator::watchArrival(const Warp &warp, u32 lane, const PendingCopy &copy) {
  const u64 address = windowOf(Space::Shared) + (copy.to - warp.block->shared);
  checkForRace(warp, lane, {Space::Shared, Access::Store, copy.bytes, 0}, {address, copy.bytes});
}

void emulator::watchRequest(const Warp &warp, const Site &site, const Request &request) {
  LaneAccess global[warpSize], shared[warpSize] = {};
  u32 globalCount = 0;
  bool anyShared = false;
  for (const u32 lane : Each{request.lanes}) {
    const LaneAccess access = {genericAddress(site, request.bases[lane]),
                               request.sizes ? request.sizes[lane] : site.bytes};
    const bool isOwn = isIn(Space::Local, access.address) || isIn(Space::Param, access.address);
    if (isOwn || site.space == Space::Const ||
        access.address % site.bytes) // `locate` sees to those
      continue;
    checkBounds(warp, lane, site, access);
    if (!isIn(Space::Shared, access.address)) {
      global[globalCount++] = access;
      continue;
    }
    checkForRace(warp, lane, site, access);
    shared[lane] = access;
    anyShared = true;
  }
  if (globalCount)
    countGlobal(site, global, globalCount);
  if (anyShared)
    countShared(site, shared);
}
