// Reporting errors, and their names.

#include "errors.h"

#include <stdarg.h>
#include <stdio.h>

using namespace emulator;

namespace {

struct Description {
  CUresult error;
  const char *name, *text;
};

#define DESCRIBE(error, text) {error, #error, text}

constexpr Description descriptions[] = {
    DESCRIBE(CUDA_SUCCESS, "no error"),
    DESCRIBE(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    DESCRIBE(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    DESCRIBE(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called"),
    DESCRIBE(CUDA_ERROR_NO_DEVICE, "no device"),
    DESCRIBE(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    DESCRIBE(CUDA_ERROR_INVALID_IMAGE, "invalid kernel image"),
    DESCRIBE(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    DESCRIBE(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image for this device"),
    DESCRIBE(CUDA_ERROR_INVALID_PTX, "the PTX cannot be read"),
    DESCRIBE(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_STATE, "the resource is in the wrong state"),
    DESCRIBE(CUDA_ERROR_NOT_READY, "the work is not done yet"),
    DESCRIBE(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel accessed an illegal address"),
    DESCRIBE(CUDA_ERROR_LAUNCH_TIMEOUT, "a kernel did not end"),
    DESCRIBE(CUDA_ERROR_ASSERT, "an assertion failed in a kernel"),
    DESCRIBE(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "host memory is already registered"),
    DESCRIBE(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "host memory is not registered"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel ran an illegal instruction"),
    DESCRIBE(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel accessed a misaligned address"),
    DESCRIBE(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    DESCRIBE(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed while a stream captures"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoilt the capture"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "it would wait for a stream that captures"),
    DESCRIBE(CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture"),
    DESCRIBE(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
};

CUresult describe(CUresult error, const char *Description::*field, const char **result) {
  if (!result)
    return CUDA_ERROR_INVALID_VALUE;
  *result = nullptr;
  for (const Description &description : descriptions)
    if (description.error == error)
      *result = description.*field;
  return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

void emulator::refuse(CUresult error, const char *format, ...) {
  char cause[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  fprintf(stderr, "emulator: %s\n", cause);
  throw error;
}

void emulator::require(bool condition, const char *complaint) {
  if (!condition)
    refuse(CUDA_ERROR_INVALID_VALUE, "%s", complaint);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  return describe(error, &Description::name, name);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return describe(error, &Description::text, text);
}
