// What stands between a program and a toolchain's own libmlir_cuda_runtime.so.
//
// That library launches on streams of its own, and after an error it prints a line and goes on.

#include "scons_mlir/device.h"
#include "scons_mlir/error.h"

using namespace scons_mlir;

namespace {
const bool recordsNothing = !(device::mayRecord = false); // a graph would miss those streams
}

extern "C" {

void *__real_mgpuStreamCreate();
void *__real_mgpuModuleGetFunction(void *module, const char *name);
void __real_mgpuLaunchKernel(void *function, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t,
                             intptr_t, int32_t, void *, void **, void **, size_t);

/// Work on the new stream would not wait for our uploads.
void *__wrap_mgpuStreamCreate() {
  device::synchronize();
  return __real_mgpuStreamCreate();
}

void *__wrap_mgpuModuleGetFunction(void *module, const char *name) {
  void *function = module ? __real_mgpuModuleGetFunction(module, name) : nullptr;
  if (!function)
    fail("libmlir_cuda_runtime.so could not load ", name, ". Build with this GPU's target=.");
  return function;
}

void __wrap_mgpuLaunchKernel(void *function, intptr_t gridX, intptr_t gridY, intptr_t gridZ,
                             intptr_t blockX, intptr_t blockY, intptr_t blockZ, int32_t shared,
                             void *stream, void **parameters, void **extra, size_t count) {
  if (gridX && gridY && gridZ) // no work, which the driver would refuse
    __real_mgpuLaunchKernel(function, gridX, gridY, gridZ, blockX, blockY, blockZ, shared, stream,
                            parameters, extra, count);
}
}
