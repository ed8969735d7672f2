#pragma once

#include "../machine/kernel.h"
#include "driver.h"

struct CUfunc_st {
  const emulator::Kernel *kernel;
  emulator::u32 mostDynamicSharedBytes;
};

namespace emulator {

/// Refuses a handle that no loaded module gave out.
CUfunc_st &checkFunction(CUfunction function);

} // namespace emulator
