// The functions that MLIR's lowering of the gpu dialect calls.
//
// That code looks its function up, and creates, waits on and destroys a stream, for every launch.
// Here functions are remembered, every stream is the same one, and a wait is real only when the
// host could see the work: through registered or managed memory, or after a copy.

#include "driver.h"
#include "exposure.h"
#include "mgpu_memory.h"
#include "scons_mlir/device.h"

#include <unordered_map>

namespace {

using scons_mlir::cuda::Driver;
using scons_mlir::cuda::driver;
using scons_mlir::cuda::TimedLaunch;
using scons_mlir::cuda::timedLaunches;

struct Function {
  const char *name;
  CUfunction handle;
  int32_t sharedMemoryLimit = 0; // always asked for, as the default depends on its static share
};

/// Modules are named in global constructors, where no error could be reported, so they load later.
struct Module {
  const void *image;
  CUmodule handle = nullptr;
  std::unordered_map<const char *, Function> functions = {};
};

bool copyIsPending = false;

CUdeviceptr onDevice(void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

} // namespace

extern "C" {

Module *mgpuModuleLoad(const void *image, size_t) { return new Module{image}; }

Module *mgpuModuleLoadJIT(const void *ptx, int) { return new Module{ptx}; }

// This runs as the process ends, when the driver may be gone already. It frees its own modules.
void mgpuModuleUnload(Module *module) { delete module; }

Function *mgpuModuleGetFunction(Module *module, const char *name) {
  if (const auto known = module->functions.find(name); known != module->functions.end())
    return &known->second;
  const Driver &cuda = driver();
  if (!module->handle)
    module->handle = cuda.loadModule(module->image);
  CUfunction handle;
  cuda.check(cuda.cuModuleGetFunction(&handle, module->handle, name), "finding ", name);
  return &(module->functions[name] = {name, handle});
}

void mgpuLaunchKernel(Function *function, intptr_t gridX, intptr_t gridY, intptr_t gridZ,
                      intptr_t blockX, intptr_t blockY, intptr_t blockZ, int32_t sharedMemory,
                      CUstream, void **parameters, void **extra, size_t count) {
  const Driver &cuda = driver();
  if (gridX == 0 || gridY == 0 || gridZ == 0) // no work, which the driver would refuse
    return;
  for (const intptr_t size : {gridX, gridY, gridZ, blockX, blockY, blockZ})
    if (size != intptr_t(unsigned(size)))
      cuda.check(CUDA_ERROR_INVALID_VALUE, "launching ", function->name);
  if (sharedMemory > function->sharedMemoryLimit) {
    const auto limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    cuda.check(cuda.cuFuncSetAttribute(function->handle, limit, sharedMemory),
               "reserving shared memory for ", function->name);
    function->sharedMemoryLimit = sharedMemory;
  }
  scons_mlir::cuda::Exposure exposure;
  if (&sconsMlirOwnChain)
    exposure.add({parameters, count});
  const scons_mlir::device::Range range(function->name);
  TimedLaunch *timed = timedLaunches ? &timedLaunches->emplace_back(function->name) : nullptr;
  if (timed)
    timed->start.record();
  cuda.check(cuda.cuLaunchKernel(function->handle, gridX, gridY, gridZ, blockX, blockY, blockZ,
                                 sharedMemory, cuda.stream, parameters, extra),
             "launching ", function->name);
  if (timed)
    timed->end.record();
}

CUstream mgpuStreamCreate() { return driver().stream; }

void mgpuStreamDestroy(CUstream) {}

void mgpuStreamSynchronize(CUstream) {
  if (scons_mlir::cuda::hostSharesMemory || copyIsPending)
    scons_mlir::device::synchronize();
  copyIsPending = false;
}

// With one stream, all work is already in order.
CUevent mgpuEventCreate() { return nullptr; }
void mgpuEventDestroy(CUevent) {}
void mgpuEventRecord(CUevent, CUstream) {}
void mgpuStreamWaitEvent(CUstream, CUevent) {}
void mgpuEventSynchronize(CUevent) { mgpuStreamSynchronize(nullptr); }

void mgpuMemcpy(void *to, void *from, size_t bytes, CUstream) {
  const Driver &cuda = driver();
  if (bytes)
    cuda.check(cuda.cuMemcpyAsync(onDevice(to), onDevice(from), bytes, cuda.stream), "copying");
  copyIsPending = true;
}

void mgpuMemset32(void *to, unsigned value, size_t count, CUstream) {
  const Driver &cuda = driver();
  if (count)
    cuda.check(cuda.cuMemsetD32Async(onDevice(to), value, count, cuda.stream), "filling memory");
}

void mgpuMemset16(void *to, unsigned short value, size_t count, CUstream) {
  const Driver &cuda = driver();
  if (count)
    cuda.check(cuda.cuMemsetD16Async(onDevice(to), value, count, cuda.stream), "filling memory");
}
}
