// The one device and its primary context.

#include "../machine/faults.h"
#include "driver.h"
#include "memory.h"
#include "settings.h"

#include <pthread.h>
#include <stdio.h>

using namespace emulator;

struct CUctx_st {
  CUresult stickyError;
};

namespace {

pthread_mutex_t driverLock = PTHREAD_MUTEX_INITIALIZER;
bool initialised;
CUctx_st primaryContext;
/// The height of this thread's stack of contexts, which can only hold the one.
__thread u32 contextDepth;

void checkDevice(CUdevice device) {
  if (device != 0)
    refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device %d, only device 0", device);
}

int attributeValue(CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return capability / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return capability % 10;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return warpSize;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return mostThreads;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    return largestBlock.x;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    return largestBlock.y;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
    return largestBlock.z;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return largestGrid.x;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    return largestGrid.y;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return largestGrid.z;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return defaultSharedBytes;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return mostSharedBytes();
  case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
  case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
  case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
  case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
  case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
  case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    return true;
  case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    return false;
  default:
    refuse(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not emulated", attribute);
  }
}

} // namespace

Call::Call() { pthread_mutex_lock(&driverLock); }
Call::~Call() { pthread_mutex_unlock(&driverLock); }

CUresult Call::check(Needs needs) const {
  if (needs != Needs::Nothing && !initialised)
    refuse(CUDA_ERROR_NOT_INITIALIZED, "the driver was called before cuInit");
  if (needs != Needs::Context)
    return CUDA_SUCCESS;
  if (!contextDepth)
    refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context: call cuCtxSetCurrent");
  return primaryContext.stickyError;
}

void emulator::poisonContext(CUresult error) { primaryContext.stickyError = error; }

CUresult emulator::contextError() { return primaryContext.stickyError; }

u32 emulator::mostSharedBytes() {
  if (capability < 70)
    return defaultSharedBytes;
  if (capability < 80)
    return (capability == 75 ? 64 : 96) << 10;
  if (capability == 80 || capability == 87)
    return 163 << 10;
  return (capability >= 90 && capability < 120 ? 227 : 99) << 10;
}

CUresult emulator::initialise(unsigned flags) {
  return api<Needs::Nothing>([&] {
    require(flags == 0, "cuInit takes no flags");
    if (initialised)
      return;
    readSettings();
    reserveAddresses();
    installFaultHandlers();
    initialised = true;
  });
}

CUresult cuDriverGetVersion(int *version) {
  return api<Needs::Nothing>([&] { output(version) = CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int *count) {
  return api<Needs::Init>([&] { output(count) = 1; });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return api<Needs::Init>([&] {
    checkDevice(ordinal);
    output(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return api<Needs::Init>([&] {
    checkDevice(device);
    require(name && length > 0, "cuDeviceGetName needs room for the name");
    snprintf(name, length, "scons-mlir emulator (sm_%u)", capability);
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return api<Needs::Init>([&] {
    checkDevice(device);
    output(value) = attributeValue(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return api<Needs::Init>([&] {
    checkDevice(device);
    output(context) = &primaryContext;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return api<Needs::Init>([&] {
    if (context && context != &primaryContext)
      refuse(CUDA_ERROR_INVALID_CONTEXT, "cuCtxSetCurrent was given no context of this driver");
    if (context && !contextDepth)
      ++contextDepth;
    else if (!context && contextDepth)
      --contextDepth;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return api<Needs::Init>([&] {
    if (context != &primaryContext)
      refuse(CUDA_ERROR_INVALID_CONTEXT, "cuCtxPushCurrent was given no context of this driver");
    ++contextDepth;
  });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return api<Needs::Init>([&] {
    if (!contextDepth)
      refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context to pop");
    --contextDepth;
    if (context)
      *context = &primaryContext;
  });
}
