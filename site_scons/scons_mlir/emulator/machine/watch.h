// Checks and counts each access of a watched launch, which runs on one core.
#pragma once

#include "addresses.h"

namespace emulator {

void watchLaunch(const Launch &launch);

/// At the start of a block, and whenever warps pass a barrier or a fence.
void watchBarrier();

/// A cp.async has written its bytes.
void watchArrival(const Warp &warp, u32 lane, const PendingCopy &copy);

/// Handlers that count a float multiplication in each lane, and the `constant` of a matrix product.
void countMultiplyAdds(Warp &warp, const Instruction &instruction, u32 lanes);
void countTensorMultiplyAdds(Warp &warp, const Instruction &instruction, u32 lanes);

void watchRequest(const Warp &warp, const Site &site, const Request &request);

} // namespace emulator
