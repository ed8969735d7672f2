#pragma once

#include "heap.h"

#include <array>
#include <utility>

namespace scons_mlir::vulkan {

/// Runs commands one after another, and has the memory through which the host reaches the device's.
class Queue {
public:
  static constexpr size_t stagingBytes = 16 << 20;

  struct Staged {
    char *host;
    size_t offset;
  };

  const Block staging{stagingBytes,
                      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                      VK_MEMORY_PROPERTY_HOST_CACHED_BIT};

  Queue() {
    vk.vkGetDeviceQueue(vk.device, vk.queueFamily, 0, &queue);
    const VkCommandPoolCreateInfo poolInfo{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                           VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, vk.queueFamily};
    check(vk.vkCreateCommandPool(vk.device, &poolInfo, nullptr, &pool), "making a command pool");
    const VkCommandBufferAllocateInfo request{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              nullptr, pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                              uint32_t(batches.size())};
    check(vk.vkAllocateCommandBuffers(vk.device, &request, batches.data()), "making commands");
    check(vk.vkMapMemory(vk.device, staging.memory, 0, VK_WHOLE_SIZE, 0, &mapped),
          "mapping memory");
  }

  /// Room for the next command. Its bytes hold until the first `stage` after a `finish`.
  Staged stage(size_t bytes) {
    if (staged + bytes > stagingBytes || submitted == batches.size())
      finish();
    const size_t offset = std::exchange(staged, staged + Heap::padded(bytes));
    return {static_cast<char *>(mapped) + offset, offset};
  }

  /// `command` takes a VkCommandBuffer. What it writes, all later commands and the host see.
  template <typename Command> void record(Command command) {
    if (submitted == batches.size())
      finish();
    const VkCommandBuffer batch = batches[submitted];
    if (recorded == 0) {
      const VkCommandBufferBeginInfo once{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                          VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
      check(vk.vkBeginCommandBuffer(batch, &once), "recording commands");
    }
    command(batch);
    constexpr VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    constexpr VkAccessFlags reads =
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT;
    constexpr VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, writes,
                                  reads | writes};
    vk.vkCmdPipelineBarrier(batch, stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                            nullptr, 0, nullptr);
    if (++recorded == commandsPerBatch)
      submit();
  }

  void finish() {
    if (recorded)
      submit();
    check(vk.vkQueueWaitIdle(queue), "running on " + vk.name);
    check(vk.vkResetCommandPool(vk.device, pool, 0), "reusing commands");
    submitted = staged = 0;
  }

  bool isBusy() const { return submitted > 0; }

  /// Where no error can be reported. A device that has failed fails again on the next call.
  void drain() noexcept {
    try {
      finish();
    } catch (const Error &) {
    }
  }

private:
  /// Few, so that the device starts early and the system's watchdog sees short pieces of work.
  static constexpr size_t commandsPerBatch = 32;

  void submit() {
    recorded = 0;
    check(vk.vkEndCommandBuffer(batches[submitted]), "recording commands");
    const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &batches[submitted++]};
    check(vk.vkQueueSubmit(queue, 1, &work, VK_NULL_HANDLE), "running on " + vk.name);
  }

  const Driver &vk = driver();
  VkQueue queue;
  VkCommandPool pool;
  std::array<VkCommandBuffer, 64> batches;
  void *mapped;
  size_t submitted = 0, recorded = 0, staged = 0;
};

} // namespace scons_mlir::vulkan
