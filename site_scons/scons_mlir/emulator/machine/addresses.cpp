#include "addresses.h"

#include "../driver/memory.h"
#include "../driver/settings.h"
#include "faults.h"
#include "watch.h"

using namespace emulator;

namespace {

/// What the address lies in, as far as a GPU would let an access reach, or exactly if it is
/// watched.
Region regionOf(const Warp &warp, u32 lane, u64 address) {
  const Launch &launch = *warp.block->launch;
  if (isIn(Space::Shared, address)) {
    const u64 size = roundUp(launch.sharedBytes(), settings.watches ? 1 : 128);
    return {{windowOf(Space::Shared), size}, warp.block->shared};
  }
  if (isIn(Space::Local, address))
    return {{windowOf(Space::Local), launch.kernel.localBytes}, warp.localMemory(lane)};
  if (isIn(Space::Param, address))
    return {{windowOf(Space::Param), launch.kernel.parameterBytes},
            const_cast<char *>(launch.arguments),
            true};
  Region region = regionAround(address);
  region.addresses.size += settings.watches ? 0 : region.padding;
  return region;
}

u64 distance(u64 one, u64 other) { return one < other ? other - one : one - other; }

[[noreturn]] void faultIllegal(const Warp &warp, u32 lane, const Site &site, u64 address) {
  for (const Space space : {Space::Shared, Space::Local, Space::Param})
    if (isIn(space, address))
      raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                 "illegal access at byte %d of %s, which has %lu", i32(address),
                 space == Space::Shared  ? "shared memory"
                 : space == Space::Local ? "local memory"
                                         : "the read-only parameters",
                 regionOf(warp, lane, address).addresses.size);
  // An address may be a sum of several arguments. The pointer is the one that is nearest to it.
  const Launch &launch = *warp.block->launch;
  Origin nearest = noOrigin;
  for (const Origin origin : site.origins)
    if (origin < launch.kernel.parameters.size() &&
        (nearest == noOrigin ||
         distance(launch.argument(origin), address) < distance(launch.argument(nearest), address)))
      nearest = origin;
  if (nearest != noOrigin && !visibleBytes(launch.argument(nearest), 0))
    raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
               "the device cannot see argument %u (%#lx): it is %s", nearest,
               launch.argument(nearest), describeInvisible(launch.argument(nearest)));
  raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
             "illegal access at %#lx: outside every buffer, or a store to read-only memory",
             address);
}

/// Leaves in `window` what the next accesses of the site may reach without another search.
char *search(Warp &warp, u32 lane, const Site &site, u64 address, u32 bytes, Window &window) {
  const Region region = regionOf(warp, lane, address);
  const bool isInSpace = site.space == Space::Generic || windowOf(site.space) || !(address >> 56);
  if (!isInSpace || !region.addresses.contains(address, bytes) ||
      (region.isReadOnly && site.kind != Access::Load))
    faultIllegal(warp, lane, site, address);
  if (address & (site.bytes - 1))
    raiseFault(warp, lane, CUDA_ERROR_MISALIGNED_ADDRESS,
               "an access that must be %u-byte aligned is %lu bytes past such an address",
               site.bytes, address % site.bytes);
  const auto [start, size] = region.addresses;
  if (!isIn(Space::Local, address) && size >= site.bytes)
    window = {start, size - site.bytes, reinterpret_cast<u64>(region.bytes) - start};
  return region.bytes + (address - start);
}

/// 0 if the window has the address, and it is aligned. It has no branch, so lanes run in vectors.
u64 strayBits(const Window &window, u64 address, u64 alignment) {
  const u64 offset = address - window.start;
  return ((offset | (window.lastOffset - offset)) & 1ul << 63) | (address & (alignment - 1));
}

} // namespace

void emulator::locate(Warp &warp, const Request &request, Places &places) {
  const Site &site = warp.block->launch->kernel.sites[request.site];
  Window &window = warp.block->windows[request.site];
  if (settings.watches) [[unlikely]]
    watchRequest(warp, site, request);
  if (request.lanes == allLanes) [[likely]] {
    u64 stray = 0;
#pragma clang loop vectorize(assume_safety)
    for (u32 lane = 0; lane < warpSize; ++lane) {
      const u64 address = genericAddress(site, request.bases[lane]);
      stray |= strayBits(window, address, site.bytes);
      places.of[lane] = reinterpret_cast<char *>(address + window.toHost);
    }
    if (!stray) [[likely]]
      return;
  }
  for (const u32 lane : Each{request.lanes}) {
    const u64 address = genericAddress(site, request.bases[lane]);
    const u32 bytes = request.sizes ? request.sizes[lane] : site.neededBytes;
    places.of[lane] = strayBits(window, address, site.bytes)
                          ? search(warp, lane, site, address, bytes, window)
                          : reinterpret_cast<char *>(address + window.toHost);
  }
}

char *emulator::locateAdjacent(const Warp &warp, const Instruction &instruction, u32 lanes) {
  const bool areFirstLanes = !(lanes & (lanes + 1));
  if (!areFirstLanes || lanes == 1 || settings.watches)
    return nullptr;
  const Site &site = warp.block->launch->kernel.sites[instruction.site];
  const u64 *bases = warp.lanesOf<u64>(instruction.source(0));
  const u64 count = __builtin_popcount(lanes), step = site.bytes;
  u64 gaps = 0;
  forLanes(lanes, [&](u64 lane) { gaps |= (bases[lane] - bases[0]) ^ lane << firstOf(step); });
  const Window &window = warp.block->windows[instruction.site];
  const u64 first = genericAddress(site, bases[0]), last = first + (count - 1) * step;
  if (gaps | strayBits(window, first, step) | strayBits(window, last, step))
    return nullptr;
  return reinterpret_cast<char *>(first + window.toHost);
}

const char *emulator::locateToRead(Warp &warp, u32 lane, u64 address, u32 bytes) {
  Window unused;
  return search(warp, lane, {Space::Generic, Access::Load, bytes, 0}, address, bytes, unused);
}
