// One launch, and the three levels that run it: grid.cpp, block.cpp and the kernel itself.
#pragma once

#include "driver.h"

#pragma GCC visibility push(hidden)

namespace emulator {

/// A pointer argument to memory that the device cannot see. Only using it is a fault: descriptors
/// carry dummy pointers, and an empty buffer may be anywhere.
struct InvisibleArgument {
  u32 position;
  u64 address;
};

struct Launch {
  const Kernel &kernel;
  Entry entry;
  Dim3 gridSize, blockSize;
  u32 sharedBytes;
  void *const *parameters;
  /// These share `trapAddresses` equally, in order.
  const InvisibleArgument *invisible;
  u32 invisibleCount;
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

/// Runs all threads of the block `currentBlock.index`.
void runBlock(const Launch &launch);

/// Whether this is local memory of the running fiber.
bool isOnOwnStack(u64 address);

/// Forgets the cp.async copies that the threads of this core's last block never waited for.
void dropCopies(u32 threadCount);

/// Steps to the next index, x first.
inline void advance(Dim3 &index, const Dim3 &size) {
  if (++index.x < size.x)
    return;
  index.x = 0;
  if (++index.y < size.y)
    return;
  index.y = 0;
  ++index.z;
}

} // namespace emulator

#pragma GCC visibility pop
