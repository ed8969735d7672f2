// cuLaunchKernel: what the driver checks, and the arguments as a kernel needs them.

#include "launch.h"
#include "counts.h"
#include "memory.h"
#include "modules.h"
#include "settings.h"
#include "streams.h"
#include "watch.h"

#include <stdio.h>
#include <string.h>
#include <vector>

using namespace emulator;

namespace {

void checkShape(const Kernel &kernel, const char *what, Dim3 size, Dim3 limit) {
  if (!size.x || !size.y || !size.z)
    refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': the %s of %ux%ux%u is empty", kernel.name, what,
           size.x, size.y, size.z);
  if (size.x > limit.x || size.y > limit.y || size.z > limit.z)
    refuse(CUDA_ERROR_INVALID_VALUE,
           "kernel '%s': the %s of %ux%ux%u is over the limit of %ux%ux%u", kernel.name, what,
           size.x, size.y, size.z, limit.x, limit.y, limit.z);
}

void checkLimits(const CUfunc_st &function, Dim3 grid, Dim3 block, u32 dynamicSharedBytes) {
  const Kernel &kernel = *function.kernel;
  checkShape(kernel, "grid", grid, largestGrid);
  checkShape(kernel, "block", block, largestBlock);
  if (block.count() > mostThreads)
    refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': a block of %lu threads is over the limit of %u",
           kernel.name, block.count(), mostThreads);
  if (kernel.maxThreads && block.count() > kernel.maxThreads)
    refuse(CUDA_ERROR_INVALID_VALUE,
           "kernel '%s': a block of %lu threads is over its maxntid of %u", kernel.name,
           block.count(), kernel.maxThreads);
  if (const Dim3 &exact = kernel.requiredBlock; exact.x && memcmp(&exact, &block, sizeof block))
    refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': the block is not its reqntid of %ux%ux%u",
           kernel.name, exact.x, exact.y, exact.z);
  if (dynamicSharedBytes > function.mostDynamicSharedBytes)
    refuse(CUDA_ERROR_INVALID_VALUE,
           "kernel '%s': %u bytes of dynamic shared memory are over its limit of %u, which "
           "cuFuncSetAttribute sets",
           kernel.name, dynamicSharedBytes, function.mostDynamicSharedBytes);
}

/// A copy of each argument: the caller may change them once the launch is queued.
using Values = std::vector<std::string>;

/// The arguments, with each pointer moved to where its bytes are, or to a trap.
struct Arguments {
  std::vector<void *> parameters;
  std::vector<u64> pointers;
  std::vector<InvisibleArgument> invisible;

  Arguments(const Kernel &kernel, const Values &given) : pointers(kernel.parameterCount) {
    for (u32 i = 0; i < kernel.parameterCount; ++i) {
      parameters.push_back(const_cast<char *>(given[i].data()));
      if (!kernel.parameters[i].pointerAlignment)
        continue;
      u64 address;
      memcpy(&address, given[i].data(), sizeof address);
      parameters[i] = &pointers[i];
      pointers[i] = reinterpret_cast<u64>(visibleBytes(address, 0));
      if (address && !pointers[i]) // null stays null: a kernel may test for it
        invisible.push_back({i, address});
    }
  }

  /// Whether each visible pointer is as aligned as the kernel was compiled to assume.
  bool checkAlignments(const Kernel &kernel) const {
    for (u32 i = 0; i < kernel.parameterCount; ++i) {
      const u32 alignment = kernel.parameters[i].pointerAlignment;
      if (alignment && pointers[i] % alignment) {
        fprintf(stderr,
                "emulator: kernel '%s': argument %u is declared %u-byte aligned, but is %lu bytes "
                "past such an address\n",
                kernel.name, i, alignment, pointers[i] % alignment);
        return false;
      }
    }
    return true;
  }

  void setTraps() {
    for (u64 i = 0; i < invisible.size(); ++i) {
      const u64 share = trapAddresses.size / invisible.size();
      pointers[invisible[i].position] =
          roundUp(trapAddresses.start + i * share + share / 2, pageSize);
    }
  }
};

/// The launch has succeeded by now, and it is the next call that fails, as on a GPU.
void run(const Kernel &kernel, Dim3 grid, Dim3 block, u32 sharedBytes, const Values &values) {
  Arguments arguments(kernel, values);
  if (!arguments.checkAlignments(kernel))
    return poisonContext(CUDA_ERROR_MISALIGNED_ADDRESS);
  arguments.setTraps();
  const Launch launch = {kernel,
                         settings.watches ? kernel.watchedEntry : kernel.entry,
                         grid,
                         block,
                         sharedBytes,
                         arguments.parameters.data(),
                         arguments.invisible.data(),
                         u32(arguments.invisible.size())};
  if (settings.watches)
    watchLaunch(launch);
  if (const Fault fault = runGrid(launch); fault.error) {
    fprintf(stderr, "emulator: kernel '%s': %s\n", kernel.name, fault.message);
    poisonContext(fault.error);
  }
}

} // namespace

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ,
                        unsigned dynamicSharedBytes, CUstream handle, void **parameters,
                        void **extra) {
  return api([&] {
    const Kernel &kernel = *checkFunction(function).kernel;
    const Dim3 grid = {gridX, gridY, gridZ}, block = {blockX, blockY, blockZ};
    Stream &stream = *checkStream(handle);
    checkLimits(*function, grid, block, dynamicSharedBytes);
    if (extra)
      refuse(CUDA_ERROR_NOT_SUPPORTED, "kernel '%s': `extra` is not emulated", kernel.name);
    if (kernel.parameterCount && !parameters)
      refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': it was given no arguments", kernel.name);

    Values values;
    for (u32 i = 0; i < kernel.parameterCount; ++i)
      values.emplace_back(static_cast<const char *>(parameters[i]), kernel.parameters[i].bytes);
    const u32 sharedBytes = dynamicSharedBytes ? kernel.dynamicSharedOffset + dynamicSharedBytes
                                               : kernel.staticSharedBytes;
    counts().directLaunches += !stream.capture;
    stream.enqueue([=, &kernel] { run(kernel, grid, block, sharedBytes, values); });
  });
}
