// Stopping a kernel that has gone wrong.
#pragma once

#include "warp.h"

namespace emulator {

void installFaultHandlers();

/// Runs `work` on this core. A fault within it ends it, and is written to `fault`.
void catchFault(const Launch &launch, Fault &fault, void (*work)(const Launch &));

/// Faults on this core are now those of the block of this number.
void enterBlock(u64 number);

/// Leaves the running kernel, without unwinding. The message gains the block, and the thread.
[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void raiseFault(CUresult error,
                                                                   const char *format, ...);
[[noreturn, gnu::cold, gnu::format(printf, 4, 5)]] void
raiseFault(const Warp &warp, u32 lane, CUresult error, const char *format, ...);

} // namespace emulator
