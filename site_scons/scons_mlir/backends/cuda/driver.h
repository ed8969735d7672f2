#pragma once

#include <cuda.h>
#include <list>
#include <string_view>

// clang-format off
#define SCONS_MLIR_DRIVER_FUNCTIONS(X)                                                             \
  X(cuInit) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetName)                \
  X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) X(cuStreamCreate) X(cuStreamSynchronize)          \
  X(cuModuleLoadData) X(cuModuleGetFunction) X(cuFuncSetAttribute) X(cuLaunchKernel)               \
  X(cuMemAlloc) X(cuMemAllocManaged) X(cuMemFree) X(cuMemsetD8Async) X(cuMemsetD16Async)           \
  X(cuMemsetD32Async) X(cuMemcpyAsync) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync)                   \
  X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemGetInfo) X(cuStreamBeginCapture)              \
  X(cuStreamEndCapture) X(cuGraphInstantiate) X(cuGraphLaunch) X(cuGraphDestroy)                   \
  X(cuGraphExecDestroy) X(cuEventCreate) X(cuEventRecord) X(cuEventSynchronize)                    \
  X(cuEventElapsedTime) X(cuEventDestroy) X(cuDeviceGetAttribute)
// clang-format on

namespace scons_mlir::cuda {

/// The CUDA driver, with a context on the first GPU and the one stream that all work goes to.
/// It is loaded at run time, as users have libcuda.so.1 and often no libcuda.so to link.
struct Driver {
#define SCONS_MLIR_DECLARE(function) decltype(&::function) function;
  SCONS_MLIR_DRIVER_FUNCTIONS(SCONS_MLIR_DECLARE)
#undef SCONS_MLIR_DECLARE

  /// The latest CUDA that it supports: 12090 for 12.9.
  int version;
  CUdevice device;
  CUcontext context;
  CUstream stream;

  /// Throws an Error with the status's name unless it is success.
  void check(CUresult status, std::string_view doing, std::string_view subject = "") const;
  /// The same for an allocation. If memory has run out, the error says how much there is.
  void checkAllocation(CUresult status, size_t bytes) const;
  /// If the driver is too old for the image, the error says which is needed.
  CUmodule loadModule(const void *image) const;
};

/// Loads it on first use, and makes its context current on this thread.
const Driver &driver();

/// A point in the stream, whose time the GPU notes when it gets there.
class Event {
public:
  Event();
  Event(const Event &) = delete;
  ~Event();

  void record();
  /// Returns at once if it was never recorded.
  void wait() const;
  /// Waits for this event.
  double secondsSince(const Event &earlier) const;

private:
  CUevent handle;
};

struct TimedLaunch {
  const char *kernel;
  Event start = {}, end = {};
};

/// Where to note each launch, during `device::timeKernels`.
inline std::list<TimedLaunch> *timedLaunches = nullptr;

} // namespace scons_mlir::cuda
