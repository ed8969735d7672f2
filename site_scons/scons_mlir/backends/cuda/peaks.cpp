#include "scons_mlir/peaks.h"

#include "driver.h"
#include "scons_mlir/memory.h"
#include "scons_mlir/timing.h"

namespace scons_mlir {
namespace {

constexpr char ptx[] =
#include "peaks.ptx.h"
    ;
constexpr char hopperPtx[] =
#include "peaks_sm_90a.ptx.h"
    ;

constexpr int runs = 9;
constexpr unsigned blocks = 16384, threads = 256;
constexpr uint64_t bytes = 1 << 30, steps = 1024;
static_assert(bytes % (blocks * threads * 64) == 0);

} // namespace

Peaks measurePeaks() {
  const cuda::Driver &cuda = cuda::driver();
  const Buffer data = memory::allocate(bytes);
  const CUmodule module = cuda.loadModule(ptx);
  const auto seconds = [&](CUmodule from, const char *name, uint64_t amount) {
    CUfunction kernel;
    cuda.check(cuda.cuModuleGetFunction(&kernel, from, name), "finding ", name);
    device::Address address = data.address;
    void *parameters[] = {&address, &amount};
    return medianSecondsOf(runs, [&] {
      cuda.check(cuda.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, cuda.stream,
                                     parameters, nullptr),
                 "launching ", name);
    });
  };
  const double threadSteps = double(blocks) * threads * steps;
  CUmodule hopper;
  const bool isHopper = cuda.cuModuleLoadData(&hopper, hopperPtx) == CUDA_SUCCESS; // others refuse
  const double eachStep = isHopper ? 64 * 64 * 16 * 2 / 128 : 4 * (16 * 8 * 8 * 2) / 32;
  const double halves =
      threadSteps * eachStep / seconds(isHopper ? hopper : module, "multiply_f16", steps);
  return {bytes / seconds(module, "read_memory", bytes),
          {{"f32", threadSteps * 8 * 2 / seconds(module, "multiply_f32", steps)}, {"f16", halves}}};
}

} // namespace scons_mlir
