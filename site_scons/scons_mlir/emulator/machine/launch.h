// One launch, and the levels that run it: grid.cpp, block.cpp and warp.cpp.
#pragma once

#include "../driver/errors.h"
#include "kernel.h"

namespace emulator {

constexpr u32 mostThreads = 1024;
constexpr u32 sharedCapacity = 256 << 10; // more than any GPU's

struct Launch {
  const Kernel &kernel;
  Dim3 gridSize, blockSize;
  u32 dynamicSharedBytes;
  const char *arguments;

  u32 sharedBytes() const {
    return dynamicSharedBytes ? kernel.dynamicSharedOffset + dynamicSharedBytes
                              : kernel.staticSharedBytes;
  }

  /// 0 for a parameter that cannot be an address or a size.
  u64 argument(u32 position) const {
    u64 value = 0;
    if (const Parameter &parameter = kernel.parameters[position]; parameter.bytes == sizeof value)
      __builtin_memcpy(&value, arguments + parameter.offset, sizeof value);
    return value;
  }
};

struct Fault {
  CUresult error = CUDA_SUCCESS;
  u64 block = 0;
  char message[512] = "";
};

/// Runs every block, on all cores. Returns the fault of the first block that had one.
Fault runGrid(const Launch &launch);

/// Readies this core for a launch's blocks.
void prepareBlocks(const Launch &launch);

/// Runs all threads of the block of this number.
void runBlock(u64 number);

} // namespace emulator
