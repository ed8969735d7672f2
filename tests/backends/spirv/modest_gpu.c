// A Vulkan driver that is lavapipe, but reports a GPU with the lowest limits that the specification
// allows. The validation layer then holds a program to those. LACKS names what else to take away.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static void *lavapipe(const char *name) { return dlsym(dlopen("libvulkan_lvp.so", RTLD_NOW), name); }

static int lacks(const char *name) { return getenv("LACKS") && !strcmp(getenv("LACKS"), name); }

static PFN_vkGetPhysicalDeviceProperties realProperties;
static PFN_vkGetPhysicalDeviceProperties2 realProperties2;
static PFN_vkGetPhysicalDeviceFeatures2 realFeatures2;

static void properties(VkPhysicalDevice device, VkPhysicalDeviceProperties *out) {
  realProperties(device, out);
  strcpy(out->deviceName, "Modest GPU");
  out->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  out->apiVersion = lacks("Vulkan 1.2") ? VK_API_VERSION_1_1 : VK_API_VERSION_1_2;
  if (lacks("Mesa 26"))
    out->driverVersion = VK_MAKE_API_VERSION(0, 25, 0, 7);
  VkPhysicalDeviceLimits *limits = &out->limits;
  limits->maxPushConstantsSize = 128;
  limits->maxMemoryAllocationCount = 4096;
  limits->maxStorageBufferRange = 1 << 27;
  limits->minStorageBufferOffsetAlignment = 256;
  limits->maxPerStageDescriptorStorageBuffers = 4;
  limits->maxComputeSharedMemorySize = 16384;
  limits->maxComputeWorkGroupInvocations = limits->maxComputeWorkGroupSize[0] = 128;
  for (int axis = 0; axis < 3; ++axis)
    limits->maxComputeWorkGroupCount[axis] = 65535;
}

#define HIDE(Struct, at, member) ((Struct *)(at))->member &= !lacks(#member)

static void properties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *out) {
  realProperties2(device, out);
  properties(device, &out->properties);
  for (VkBaseOutStructure *at = out->pNext; at; at = at->pNext) {
    if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
      ((VkPhysicalDeviceVulkan11Properties *)at)->maxMemoryAllocationSize = 1 << 30;
    if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES) {
      HIDE(VkPhysicalDeviceVulkan12Properties, at, shaderSignedZeroInfNanPreserveFloat32);
      HIDE(VkPhysicalDeviceVulkan12Properties, at, shaderRoundingModeRTEFloat32);
      HIDE(VkPhysicalDeviceVulkan12Properties, at, shaderRoundingModeRTEFloat64);
    }
  }
}

static void features2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *out) {
  realFeatures2(device, out);
  HIDE(VkPhysicalDeviceFeatures, &out->features, shaderInt64);
  HIDE(VkPhysicalDeviceFeatures, &out->features, shaderInt16);
  HIDE(VkPhysicalDeviceFeatures, &out->features, shaderFloat64);
  for (VkBaseOutStructure *at = out->pNext; at; at = at->pNext) {
    if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES)
      HIDE(VkPhysicalDeviceVulkan11Features, at, storageBuffer16BitAccess);
    if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES) {
      HIDE(VkPhysicalDeviceVulkan12Features, at, bufferDeviceAddress);
      HIDE(VkPhysicalDeviceVulkan12Features, at, shaderInt8);
      HIDE(VkPhysicalDeviceVulkan12Features, at, storageBuffer8BitAccess);
    }
  }
}

#define REPLACE(function, real, ours)                                                              \
  if (found && !strcmp(name, #function))                                                           \
  return real = (PFN_##function)found, (PFN_vkVoidFunction)ours

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkVoidFunction found =
      ((PFN_vkGetInstanceProcAddr)lavapipe("vk_icdGetInstanceProcAddr"))(instance, name);
  REPLACE(vkGetPhysicalDeviceProperties, realProperties, properties);
  REPLACE(vkGetPhysicalDeviceProperties2, realProperties2, properties2);
  REPLACE(vkGetPhysicalDeviceFeatures2, realFeatures2, features2);
  return found;
}
