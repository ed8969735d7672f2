// cuLaunchKernel: what the driver checks, and the arguments as a kernel needs them.

#include "../machine/watch.h"
#include "counts.h"
#include "memory.h"
#include "modules.h"
#include "settings.h"
#include "streams.h"

#include <stdio.h>
#include <string.h>

using namespace emulator;

namespace {

void checkShape(const Kernel &kernel, const char *what, Dim3 size, Dim3 limit) {
  if (!size.x || !size.y || !size.z)
    refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': the %s of %ux%ux%u is empty",
           kernel.name.c_str(), what, size.x, size.y, size.z);
  if (size.x > limit.x || size.y > limit.y || size.z > limit.z)
    refuse(CUDA_ERROR_INVALID_VALUE,
           "kernel '%s': the %s of %ux%ux%u is over the limit of %ux%ux%u", kernel.name.c_str(),
           what, size.x, size.y, size.z, limit.x, limit.y, limit.z);
}

void checkLimits(const CUfunc_st &function, Dim3 grid, Dim3 block, u32 dynamicSharedBytes) {
  const Kernel &kernel = *function.kernel;
  checkShape(kernel, "grid", grid, largestGrid);
  checkShape(kernel, "block", block, largestBlock);
  if (block.count() > mostThreads)
    refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': a block of %lu threads is over the limit of %u",
           kernel.name.c_str(), block.count(), mostThreads);
  if (kernel.maxThreads && block.count() > kernel.maxThreads)
    refuse(CUDA_ERROR_INVALID_VALUE,
           "kernel '%s': a block of %lu threads is over its maxntid of %u", kernel.name.c_str(),
           block.count(), kernel.maxThreads);
  if (const Dim3 &exact = kernel.requiredBlock; exact.x && memcmp(&exact, &block, sizeof block))
    refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': the block is not its reqntid of %ux%ux%u",
           kernel.name.c_str(), exact.x, exact.y, exact.z);
  if (dynamicSharedBytes > function.mostDynamicSharedBytes)
    refuse(CUDA_ERROR_INVALID_VALUE,
           "kernel '%s': %u bytes of dynamic shared memory are over its limit of %u, which "
           "cuFuncSetAttribute sets",
           kernel.name.c_str(), dynamicSharedBytes, function.mostDynamicSharedBytes);
}

/// Whether each visible pointer is as aligned as the kernel was compiled to assume. One that the
/// device cannot see may well go unused: descriptors carry dummies, and so do empty buffers.
bool checkAlignments(const Launch &launch) {
  for (u32 i = 0; i < launch.kernel.parameters.size(); ++i) {
    const u64 alignment = launch.kernel.parameters[i].pointerAlignment,
              address = launch.argument(i);
    if (alignment && address % alignment && visibleBytes(address, 0)) {
      fprintf(stderr,
              "emulator: kernel '%s': argument %u is declared %lu-byte aligned, but is %lu bytes "
              "past such an address\n",
              launch.kernel.name.c_str(), i, alignment, address % alignment);
      return false;
    }
  }
  return true;
}

/// The launch has succeeded by now, and it is the next call that fails, as on a GPU.
void run(const Launch &launch) {
  if (!checkAlignments(launch))
    return poisonContext(CUDA_ERROR_MISALIGNED_ADDRESS);
  if (settings.watches)
    watchLaunch(launch);
  if (const Fault fault = runGrid(launch); fault.error) {
    fprintf(stderr, "emulator: kernel '%s': %s\n", launch.kernel.name.c_str(), fault.message);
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
      refuse(CUDA_ERROR_NOT_SUPPORTED, "kernel '%s': `extra` is not emulated", kernel.name.c_str());
    if (!kernel.parameters.empty() && !parameters)
      refuse(CUDA_ERROR_INVALID_VALUE, "kernel '%s': it was given no arguments",
             kernel.name.c_str());

    // The caller may change them once the launch is queued.
    std::string arguments(kernel.parameterBytes, 0);
    for (const Parameter &parameter : kernel.parameters)
      memcpy(&arguments[parameter.offset], *parameters++, parameter.bytes);
    counts().directLaunches += !stream.capture;
    stream.enqueue(
        [=, &kernel] { run({kernel, grid, block, dynamicSharedBytes, arguments.data()}); });
  });
}
