// Linked in front of the emulator, it makes a driver with the shortcomings that the environment
// names.

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

#define EMULATORS(function) ((__typeof__(&function))dlsym(dlopen(EMULATOR, RTLD_NOW), #function))

CUresult cuDriverGetVersion(int *version) {
  *version = getenv("DRIVER_VERSION") ? atoi(getenv("DRIVER_VERSION")) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  const char *error = getenv("LOAD_ERROR");
  return error ? (CUresult)atoi(error) : EMULATORS(cuModuleLoadData)(module, image);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  const CUresult status = EMULATORS(cuDeviceGetAttribute)(value, attribute, device);
  if (attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)
    *value = 0;
  return status;
}
