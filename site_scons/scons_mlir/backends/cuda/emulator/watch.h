// Checks and counts each access of a watched kernel. A watched launch runs on one core.
#pragma once

#include "launch.h"

#pragma GCC visibility push(hidden)

namespace emulator {

void watchLaunch(const Launch &launch);

/// At the start of a block, and whenever warps pass a barrier.
void watchBarrier();

/// These lanes of the running warp have met at one access.
void watchRequest(u32 lanes);

} // namespace emulator

#pragma GCC visibility pop
