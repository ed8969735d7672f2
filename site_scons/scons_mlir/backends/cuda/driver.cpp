#include "driver.h"

#include "scons_mlir/device.h"
#include "scons_mlir/error.h"

#include <dlfcn.h>

// cuda.h renames many functions, such as cuMemAlloc to cuMemAlloc_v2. This gives the new name.
#define SYMBOL(function) #function

namespace scons_mlir::cuda {
namespace {

constexpr std::string_view withoutGpu =
    "Run it on a machine with an NVIDIA GPU, or on the emulator with `scons run emulate=yes`.";

template <typename Function> void find(void *library, const char *symbol, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (!function)
    fail("the NVIDIA driver lacks ", symbol, ". Update the driver.");
}

Driver load() {
  const std::string &path = device::driverPath;
  void *library = dlopen(path.empty() ? "libcuda.so.1" : path.c_str(), RTLD_NOW);
  if (!library)
    fail("no NVIDIA driver is installed (", dlerror(), "). ", withoutGpu);
  Driver cuda;
#define FIND(function) find(library, SYMBOL(function), cuda.function);
  SCONS_MLIR_DRIVER_FUNCTIONS(FIND)
#undef FIND
  const CUresult status = cuda.cuInit(0);
  if (status == CUDA_ERROR_NO_DEVICE)
    fail("the NVIDIA driver finds no GPU (CUDA_ERROR_NO_DEVICE). ", withoutGpu);
  cuda.check(status, "starting the driver");
  cuda.check(cuda.cuDeviceGet(&cuda.device, 0), "opening the GPU");
  cuda.check(cuda.cuDevicePrimaryCtxRetain(&cuda.context, cuda.device), "opening the GPU");
  cuda.check(cuda.cuCtxSetCurrent(cuda.context), "opening the GPU");
  cuda.check(cuda.cuStreamCreate(&cuda.stream, CU_STREAM_NON_BLOCKING), "creating a stream");
  return cuda;
}

} // namespace

void Driver::check(CUresult status, std::string_view doing, std::string_view subject) const {
  if (status == CUDA_SUCCESS)
    return;
  const char *name = nullptr, *meaning = nullptr;
  cuGetErrorName(status, &name);
  cuGetErrorString(status, &meaning);
  fail(name ? name : "CUDA error " + std::to_string(status), " while ", doing, subject, ": ",
       meaning ? meaning : "unknown to this driver",
       status == CUDA_ERROR_NO_BINARY_FOR_GPU ? ". Build with this GPU's target=." : "");
}

const Driver &driver() {
  static const Driver cuda = load();
  static thread_local bool isCurrent = false;
  if (!isCurrent)
    cuda.check(cuda.cuCtxSetCurrent(cuda.context), "opening the GPU");
  isCurrent = true;
  return cuda;
}

} // namespace scons_mlir::cuda

// The part of the device that is the same wherever its buffers are.
namespace scons_mlir::device {

using cuda::driver;

void start() { driver(); }

std::string name() {
  char text[256] = {};
  driver().check(driver().cuDeviceGetName(text, sizeof text - 1, driver().device),
                 "naming the GPU");
  return text;
}

void synchronize() {
  driver().check(driver().cuStreamSynchronize(driver().stream), "waiting for the GPU");
}

} // namespace scons_mlir::device
