// The one file that is compiled for each target, and for any x86-64 processor.

#include "driver/driver.h"

#include <stdio.h>

const emulator::u32 emulator::capability = CAPABILITY;

CUresult cuInit(unsigned flags) {
  if (__builtin_cpu_supports("x86-64-v3"))
    return emulator::initialise(flags);
  fputs("emulator: this processor lacks AVX2, FMA or F16C, which kernels need\n", stderr);
  return CUDA_ERROR_NO_DEVICE;
}
