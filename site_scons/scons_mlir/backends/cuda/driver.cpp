#include "driver.h"

#include "scons_mlir/device.h"
#include "scons_mlir/error.h"
#include "scons_mlir/memory.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

// cuda.h renames many functions, such as cuMemAlloc to cuMemAlloc_v2. This gives the new name.
#define SYMBOL(function) #function

namespace scons_mlir::cuda {
namespace {

constexpr std::string_view withoutGpu =
    "Run it on a machine with an NVIDIA GPU, or on the emulator with `scons run emulate=yes`.";

/// The first version of the CUDA whose tools made the program. Machine code needs no later driver.
constexpr int neededForMachineCode = CUDA_VERSION / 1000 * 1000;

std::string spellVersion(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

[[noreturn]] void failTooOld(int version, int needed) {
  const char *release = needed == 11000   ? ", which is 450 or later"
                        : needed == 12000 ? ", which is 525 or later"
                        : needed == 13000 ? ", which is 580 or later"
                                          : "";
  fail("the NVIDIA driver is too old: it supports CUDA ", spellVersion(version),
       ", and this program needs one for CUDA ", spellVersion(needed), release,
       ". Update the driver, or pin an earlier toolchain 'cuda' and build again.");
}

template <typename Function> bool find(void *library, const char *symbol, Function &function) {
  return (function = reinterpret_cast<Function>(dlsym(library, symbol)));
}

void requireFunction(bool isFound, const char *symbol, int version) {
  if (!isFound && version < neededForMachineCode)
    failTooOld(version, neededForMachineCode);
  if (!isFound)
    fail("the NVIDIA driver lacks ", symbol, ". Update the driver.");
}

Driver load() {
  const std::string &path = device::driverPath;
  void *library = dlopen(path.empty() ? "libcuda.so.1" : path.c_str(), RTLD_NOW);
  if (!library)
    fail("no NVIDIA driver is installed (", dlerror(), "). ", withoutGpu);
  Driver cuda;
  decltype(&cuDriverGetVersion) getVersion;
  if (!find(library, "cuDriverGetVersion", getVersion) || getVersion(&cuda.version))
    fail("libcuda.so.1 is not a working NVIDIA driver: it does not tell its version. ", withoutGpu);
#define FIND(function)                                                                             \
  requireFunction(find(library, SYMBOL(function), cuda.function), SYMBOL(function), cuda.version);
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

void Driver::checkAllocation(CUresult status, size_t bytes) const {
  using memory::spell;
  size_t free, total;
  if (status == CUDA_ERROR_OUT_OF_MEMORY && cuMemGetInfo(&free, &total) == CUDA_SUCCESS)
    throw device::OutOfMemory("out of GPU memory: cannot allocate " + spell(bytes) + ", with " +
                              spell(free) + " of " + spell(total) + " free");
  check(status, "allocating ", spell(bytes));
}

CUmodule Driver::loadModule(const void *image) const {
  CUmodule module;
  const CUresult status = cuModuleLoadData(&module, image);
  // An old driver reports an image that it does not understand in any of these ways.
  const bool isRefused = status == CUDA_ERROR_INVALID_IMAGE || status == CUDA_ERROR_INVALID_PTX ||
                         status == CUDA_ERROR_NO_BINARY_FOR_GPU ||
                         status == CUDA_ERROR_INVALID_SOURCE ||
                         status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  if (isRefused && version < neededForMachineCode)
    failTooOld(version, neededForMachineCode);
  if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && version < CUDA_VERSION)
    failTooOld(version, CUDA_VERSION); // for a GPU that the machine code is not for
  check(status, "loading the kernels");
  return module;
}

const Driver &driver() {
  static const Driver cuda = load();
  static thread_local bool isCurrent = false;
  if (!isCurrent)
    cuda.check(cuda.cuCtxSetCurrent(cuda.context), "opening the GPU");
  isCurrent = true;
  return cuda;
}

Event::Event() {
  driver().check(driver().cuEventCreate(&handle, CU_EVENT_DEFAULT), "creating an event");
}

Event::~Event() { driver().cuEventDestroy(handle); }

void Event::record() {
  driver().check(driver().cuEventRecord(handle, driver().stream), "recording an event");
}

void Event::wait() const {
  driver().check(driver().cuEventSynchronize(handle), "waiting for the GPU");
}

double Event::secondsSince(const Event &earlier) const {
  const Driver &cuda = driver();
  float milliseconds;
  wait();
  cuda.check(cuda.cuEventElapsedTime(&milliseconds, earlier.handle, handle), "reading a time");
  return milliseconds / 1e3;
}

} // namespace scons_mlir::cuda

// The part of the device that is the same wherever its buffers are.
namespace scons_mlir::device {

using cuda::driver;

void start() {
  // Other code in the process, such as PyTorch, may have chosen another GPU since the last call.
  driver().check(driver().cuCtxSetCurrent(driver().context), "opening the GPU");
}

std::string name() {
  char text[256] = {};
  driver().check(driver().cuDeviceGetName(text, sizeof text - 1, driver().device),
                 "naming the GPU");
  return text;
}

void synchronize() {
  driver().check(driver().cuStreamSynchronize(driver().stream), "waiting for the GPU");
}

bool isEmulated() { return name().starts_with("scons-mlir emulator"); }

double secondsOf(const Work &work) {
  cuda::Event start, end;
  synchronize();
  start.record();
  work();
  end.record();
  return end.secondsSince(start);
}

std::vector<KernelTime> timeKernels(const Work &work) {
  std::list<cuda::TimedLaunch> launches;
  {
    cuda::timedLaunches = &launches;
    const std::shared_ptr<void> stop(nullptr, [](void *) { cuda::timedLaunches = nullptr; });
    work();
  }
  std::vector<KernelTime> times;
  for (const cuda::TimedLaunch &launch : launches)
    times.push_back({launch.kernel, launch.end.secondsSince(launch.start)});
  return times;
}

Range::Range(const char *name) { nvtxRangePushA(name); }

Range::~Range() { nvtxRangePop(); }

} // namespace scons_mlir::device
