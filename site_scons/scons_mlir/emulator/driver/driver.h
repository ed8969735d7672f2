// How each function of the driver API begins and fails.
#pragma once

#include "../basics.h"
#include "errors.h"

#include <new>

namespace emulator {

/// That of the GPU which it poses as: 80 for sm_80.
extern const u32 capability;

CUresult initialise(unsigned flags);

/// The place for a call's result.
template <typename T> T &output(T *pointer) {
  require(pointer, "the pointer for a call's result is null");
  return *pointer;
}

/// Makes every later call that needs the context return `error`, as a kernel's fault does.
void poisonContext(CUresult error);
CUresult contextError();

/// Static and dynamic together, for a kernel that has asked for it.
u32 mostSharedBytes();

constexpr u32 defaultSharedBytes = 48 << 10;
constexpr Dim3 largestBlock = {1024, 1024, 64};
constexpr Dim3 largestGrid = {0x7fffffff, 65535, 65535};

enum class Needs { Nothing, Init, Context };

/// Holds the driver's one lock.
struct Call {
  Call();
  ~Call();
  CUresult check(Needs needs) const;
};

template <Needs needs = Needs::Context, typename Body> CUresult api(Body body) {
  Call call;
  try {
    if (CUresult error = call.check(needs))
      return error;
    body();
    return CUDA_SUCCESS;
  } catch (CUresult error) {
    return error;
  } catch (const std::bad_alloc &) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

/// An object that is never destroyed: programs unload modules in their own global destructors.
template <typename T> T &immortal() {
  static T *object = new T();
  return *object;
}

} // namespace emulator
