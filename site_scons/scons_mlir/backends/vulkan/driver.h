#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string>

// clang-format off
#define SCONS_MLIR_VULKAN_FUNCTIONS(X)                                                             \
  X(vkAllocateCommandBuffers) X(vkAllocateMemory) X(vkBeginCommandBuffer) X(vkBindBufferMemory)    \
  X(vkCmdBindPipeline) X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdFillBuffer)                      \
  X(vkCmdPipelineBarrier) X(vkCmdPushConstants) X(vkCreateBuffer) X(vkCreateCommandPool)           \
  X(vkCreateComputePipelines) X(vkCreatePipelineLayout) X(vkCreateShaderModule)                    \
  X(vkDestroyBuffer) X(vkDestroyShaderModule) X(vkEndCommandBuffer) X(vkFreeMemory)                \
  X(vkGetBufferDeviceAddress) X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) X(vkMapMemory)  \
  X(vkQueueSubmit) X(vkQueueWaitIdle) X(vkResetCommandPool)
// clang-format on

namespace scons_mlir::vulkan {

/// What a device offers of the things that kernels may need.
struct Abilities {
  std::string name;
  VkPhysicalDeviceType type;
  VkPhysicalDeviceLimits limits;
  VkPhysicalDeviceMemoryProperties memory;
  VkDeviceSize largestBuffer;
  bool int8, int16, float64, storage8, storage16;
  /// Whether infinities, NaNs and the sign of zero are kept.
  bool specialFloat32, specialFloat64;
  /// Whether a kernel can ask for rounding to nearest even.
  bool nearestFloat32, nearestFloat64;
};

/// The chosen device, opened with all those features that it has.
struct Driver : Abilities {
  VkDevice device;
  uint32_t queueFamily;
#define X(function) PFN_##function function;
  SCONS_MLIR_VULKAN_FUNCTIONS(X)
#undef X
};

/// Opens a device on the first call. Throws an Error if none will do.
const Driver &driver();

/// Throws an Error that names the result, unless it is a success.
void check(VkResult result, const std::string &doing);

} // namespace scons_mlir::vulkan
