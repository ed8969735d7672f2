#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

namespace emulator {

/// Says why on stderr, and makes the API call in progress return `error`.
[[noreturn, gnu::format(printf, 2, 3)]] void refuse(CUresult error, const char *format, ...);

/// Refuses with CUDA_ERROR_INVALID_VALUE unless the condition holds.
void require(bool condition, const char *complaint);

} // namespace emulator
