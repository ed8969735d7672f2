#pragma once

#include "driver.h"
#include "scons_mlir/device.h"
#include "scons_mlir/error.h"

#include <algorithm>
#include <map>
#include <optional>

namespace scons_mlir::vulkan {

/// A buffer with an allocation of its own.
struct Block {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
  device::Address address = 0;
  size_t bytes;

  Block(size_t bytes, VkMemoryPropertyFlags required, VkMemoryPropertyFlags preferred = 0)
      : bytes(bytes) {
    const Driver &vk = driver();
    const std::string doing = "allocating " + std::to_string(bytes) + " bytes on " + vk.name;
    const VkBufferCreateInfo description{
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    check(vk.vkCreateBuffer(vk.device, &description, nullptr, &buffer), doing);
    try {
      check(allocate(required, preferred), doing);
      check(vk.vkBindBufferMemory(vk.device, buffer, memory, 0), doing);
    } catch (const Error &) {
      destroy();
      throw;
    }
    const VkBufferDeviceAddressInfo which{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr,
                                          buffer};
    address = vk.vkGetBufferDeviceAddress(vk.device, &which);
  }

  /// No work that uses it may be left.
  void destroy() const {
    driver().vkDestroyBuffer(driver().device, buffer, nullptr);
    driver().vkFreeMemory(driver().device, memory, nullptr);
  }

private:
  VkResult allocate(VkMemoryPropertyFlags required, VkMemoryPropertyFlags preferred) {
    const Driver &vk = driver();
    VkMemoryRequirements needs;
    vk.vkGetBufferMemoryRequirements(vk.device, buffer, &needs);
    const VkMemoryAllocateFlagsInfo addressable{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                nullptr, VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    for (const VkMemoryPropertyFlags flags : {required | preferred, required})
      for (uint32_t type = 0; type < vk.memory.memoryTypeCount; ++type) {
        const auto [has, heap] = vk.memory.memoryTypes[type];
        if (!(needs.memoryTypeBits >> type & 1) || (has & flags) != flags ||
            needs.size > vk.memory.memoryHeaps[heap].size)
          continue;
        const VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressable,
                                           needs.size, type};
        VkDeviceMemory given;
        const VkResult result = vk.vkAllocateMemory(vk.device, &request, nullptr, &given);
        memory = result == VK_SUCCESS ? given : VK_NULL_HANDLE;
        return result;
      }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
};

/// Carves buffers out of large blocks, as a device need allow only 4,096 allocations.
class Heap {
public:
  static constexpr size_t alignment = 256;

  static size_t padded(size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; }

  device::Address take(size_t bytes) {
    const size_t size = padded(bytes);
    for (auto &[_, part] : parts)
      if (const device::Address address = part.take(size))
        return address;
    return grow(size).take(size);
  }

  /// Returns a block that is now unused, for the caller to destroy. The last one is kept.
  std::optional<Block> give(device::Address address, size_t bytes) {
    const auto found = std::prev(parts.upper_bound(address));
    Part &part = found->second;
    part.give(address, padded(bytes));
    if (part.taken || (parts.size() == 1 && part.block.bytes <= usualBlock))
      return std::nullopt;
    return parts.extract(found).mapped().block;
  }

  const Block &blockOf(device::Address address, size_t bytes) const {
    auto found = parts.upper_bound(address);
    if (found == parts.begin() || address + bytes > (--found)->first + found->second.block.bytes)
      fail("a copy of ", bytes, " bytes reaches outside the device's memory");
    return found->second.block;
  }

private:
  static constexpr size_t usualBlock = 64 << 20;

  struct Part {
    Block block;
    /// The size of each gap, by its address.
    std::map<device::Address, size_t> gaps;
    size_t taken = 0;

    device::Address take(size_t size) {
      const auto gap = std::ranges::find_if(gaps, [&](auto gap) { return gap.second >= size; });
      if (gap == gaps.end())
        return 0;
      const auto [address, room] = *gap;
      gaps.erase(gap);
      if (room > size)
        gaps[address + size] = room - size;
      taken += size;
      return address;
    }

    void give(device::Address address, size_t size) {
      taken -= size;
      if (const auto next = gaps.extract(address + size))
        size += next.mapped();
      const auto gap = gaps.emplace(address, size).first;
      if (gap == gaps.begin())
        return;
      if (const auto before = std::prev(gap); before->first + before->second == address) {
        before->second += size;
        gaps.erase(gap);
      }
    }
  };

  Part &grow(size_t size) {
    const Driver &vk = driver();
    const size_t needed = size + alignment; // the block's own address may have less
    if (needed > vk.largestBuffer)
      fail("the model needs a buffer of ", size, " bytes, and ", vk.name, " allows ",
           vk.largestBuffer - alignment, ". Use smaller inputs, or another device.");
    if (parts.size() + 1 >= vk.limits.maxMemoryAllocationCount) // one is for staging
      fail(vk.name, " allows only ", vk.limits.maxMemoryAllocationCount, " allocations");
    // One that is a good part of a block would leave the rest of it unused.
    const Block block(size > usualBlock / 4 ? needed : usualBlock,
                      VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    const device::Address first = padded(block.address);
    const Part part{block, {{first, block.address + block.bytes - first}}};
    return parts.emplace(block.address, part).first->second;
  }

  std::map<device::Address, Part> parts;
};

} // namespace scons_mlir::vulkan
