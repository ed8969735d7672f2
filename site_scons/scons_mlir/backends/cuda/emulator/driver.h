// How each function of the driver API begins and fails.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "abi.h"

#pragma GCC visibility push(hidden)

namespace emulator {

/// Says why on stderr, and makes the API call in progress return `error`.
[[noreturn, gnu::format(printf, 2, 3)]] void refuse(CUresult error, const char *format, ...);

/// Refuses with CUDA_ERROR_INVALID_VALUE unless the condition holds.
void require(bool condition, const char *complaint);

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
constexpr u32 sharedCapacity = 256 << 10; // more than any GPU's
constexpr u32 mostThreads = 1024;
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
  }
}

/// An object that is never destroyed: programs unload modules in their own global destructors.
template <typename T> T &immortal() {
  static T *object = new T();
  return *object;
}

} // namespace emulator

#pragma GCC visibility pop
