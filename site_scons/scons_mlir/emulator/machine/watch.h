// Checks and counts each access of a watched launch, which runs on one core.
#pragma once

#include "addresses.h"

#include <span>

namespace emulator {

void watchLaunch(const Launch &launch);

void watchBlock();

/// At the start of a block, and whenever warps pass a barrier or a fence.
void watchBarrier();

/// A cp.async has written its bytes.
void watchArrival(const Warp &warp, u32 lane, const PendingCopy &copy);

/// A wgmma reads the chunks at these offsets, through a descriptor with this start address.
void watchProductOperand(const Warp &warp, PendingProduct &product, u32 start,
                         std::span<const u32> offsets);
/// It may have been reading them until now.
void watchProductEnd(const Warp &warp, const PendingProduct &product);
/// The handler of fence.proxy.async.
void watchProxyFence(Warp &warp, const Instruction &instruction, u32 lanes);

/// Handlers that count a float multiplication in each lane, and the `constant` of a matrix product.
void countMultiplyAdds(Warp &warp, const Instruction &instruction, u32 lanes);
void countTensorMultiplyAdds(Warp &warp, const Instruction &instruction, u32 lanes);

void watchRequest(const Warp &warp, const Site &site, const Request &request);

} // namespace emulator
