// Stopping a kernel that has gone wrong.
#pragma once

#include "launch.h"

#pragma GCC visibility push(hidden)

namespace emulator {

void installFaultHandlers();

/// Runs `work` on this core. A fault within it ends it, and is written to `fault`.
void catchFault(const Launch &launch, Fault &fault, void (*work)(const Launch &));

/// Leaves the running kernel, without unwinding. The message gains the block and `currentThread`.
[[noreturn, gnu::format(printf, 2, 3)]] void raiseFault(CUresult error, const char *format, ...);

} // namespace emulator

#pragma GCC visibility pop
