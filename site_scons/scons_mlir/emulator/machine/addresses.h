// From the addresses in a warp's registers to the bytes. Every access is checked.
#pragma once

#include "warp.h"

namespace emulator {

/// One access by some lanes of a warp.
struct Request {
  u32 site, lanes;
  const u64 *bases;
  /// Each lane's bytes, where they are fewer than the site's.
  const u32 *sizes = nullptr;
};

struct alignas(64) Places {
  char *of[warpSize];
};

inline u64 genericAddress(const Site &site, u64 base) {
  const u64 window = windowOf(site.space);
  return ((base + site.offset) & (window ? windowSize - 1 : ~0ul)) | window;
}

inline bool isIn(Space space, u64 address) { return address - windowOf(space) < windowSize; }

void locate(Warp &warp, const Request &request, Places &places);

/// Where the first source is the address.
inline void locate(Warp &warp, const Instruction &instruction, u32 lanes, Places &places) {
  locate(warp, {instruction.site, lanes, warp.lanesOf<u64>(instruction.source(0))}, places);
}

/// The place of lane 0, if it is quick to tell that each next lane's bytes follow. Otherwise null.
char *locateAdjacent(const Warp &warp, const Instruction &instruction, u32 lanes);

/// For one lane and a generic address, as a system call is given.
const char *locateToRead(Warp &warp, u32 lane, u64 address, u32 bytes);

} // namespace emulator
