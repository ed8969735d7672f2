// Checks and counts each access of a watched launch, which runs on one core.
#pragma once

#include "addresses.h"

namespace emulator {

void watchLaunch(const Launch &launch);

/// At the start of a block, and whenever warps pass a barrier or a fence.
void watchBarrier();

/// A cp.async has written its bytes.
void watchArrival(const Warp &warp, u32 lane, const PendingCopy &copy);

void watchRequest(const Warp &warp, const Site &site, const Request &request);

} // namespace emulator
