// Stands in for libmlir_cuda_runtime.so, which no package has. Like it, this links the driver,
// loads modules before main, makes a stream for each launch and ignores errors.

#include <cuda.h>
#include <stdio.h>

static void enter(void) {
  static CUcontext context;
  if (!context) {
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
  }
  cuCtxSetCurrent(context);
}

CUmodule mgpuModuleLoad(void *image, size_t size) {
  enter();
  CUmodule module = NULL;
  cuModuleLoadData(&module, image);
  return module;
}

CUfunction mgpuModuleGetFunction(CUmodule module, const char *name) {
  CUfunction function = NULL;
  cuModuleGetFunction(&function, module, name);
  return function;
}

CUstream mgpuStreamCreate(void) {
  CUstream stream = NULL;
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

void mgpuLaunchKernel(CUfunction function, long x, long y, long z, long blockX, long blockY,
                      long blockZ, int shared, CUstream stream, void **parameters, void **extra) {
  fputs("stock launch\n", stderr);
  cuLaunchKernel(function, x, y, z, blockX, blockY, blockZ, shared, stream, parameters, extra);
}

void mgpuStreamSynchronize(CUstream stream) { cuStreamSynchronize(stream); }
void mgpuStreamDestroy(CUstream stream) { cuStreamDestroy(stream); }
void mgpuModuleUnload(CUmodule module) { cuModuleUnload(module); }
