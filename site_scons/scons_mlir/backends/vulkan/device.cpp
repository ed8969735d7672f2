#include "scons_mlir/device.h"

#include "pipelines.h"
#include "queue.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

namespace scons_mlir::device {
namespace {

using namespace vulkan;

struct State {
  Queue queue;
  Heap heap;
  Pipelines pipelines;
};

bool isEnding = false;

State &state();

/// Runs before the exit handlers that the driver registered as it started.
void end(int status, void *starter) {
  // In a forked child those would wait for threads that only the parent has, or crash.
  if (getpid() != reinterpret_cast<intptr_t>(starter)) {
    std::fflush(nullptr);
    _exit(status);
  }
  // The driver's destructors must not meet work in flight. Those of a layer may have run already.
  isEnding = true;
  if (state().queue.isBusy())
    state().queue.drain();
}

State &state() {
  static State &made = []() -> State & {
    State &made = *new State;
    on_exit(end, reinterpret_cast<void *>(intptr_t(getpid())));
    return made;
  }();
  return made;
}

enum class Direction { ToDevice, ToHost };

/// Returns where on the host the bytes lie.
char *copy(Direction direction, Address address, size_t bytes, const char *source = nullptr) {
  Queue &queue = state().queue;
  const Block &block = state().heap.blockOf(address, bytes);
  const auto [host, offset] = queue.stage(bytes);
  VkBuffer from = block.buffer, to = queue.staging.buffer;
  VkBufferCopy region{address - block.address, offset, bytes};
  if (direction == Direction::ToDevice) {
    std::memcpy(host, source, bytes);
    std::swap(from, to);
    std::swap(region.srcOffset, region.dstOffset);
  }
  queue.record(
      [&](VkCommandBuffer batch) { driver().vkCmdCopyBuffer(batch, from, to, 1, &region); });
  return host;
}

} // namespace

const bool readsHostMemory = false;

void start() { state(); }

std::string name() { return driver().name; }

bool isEmulated() { return driver().type == VK_PHYSICAL_DEVICE_TYPE_CPU; }

Address allocate(size_t bytes) {
  const Address address = state().heap.take(bytes);
  const Block &block = state().heap.blockOf(address, bytes);
  state().queue.record([&](VkCommandBuffer batch) {
    driver().vkCmdFillBuffer(batch, block.buffer, address - block.address, Heap::padded(bytes), 0);
  });
  return address;
}

void release(Address address, size_t bytes) noexcept {
  if (isEnding)
    return;
  if (const auto unused = state().heap.give(address, bytes)) {
    state().queue.drain();
    unused->destroy();
  }
}

void upload(Address to, const void *from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += Queue::stagingBytes)
    copy(Direction::ToDevice, to + done, std::min(bytes - done, Queue::stagingBytes),
         static_cast<const char *>(from) + done);
}

void download(void *to, Address from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += Queue::stagingBytes) {
    const size_t part = std::min(bytes - done, Queue::stagingBytes);
    const char *staged = copy(Direction::ToHost, from + done, part);
    synchronize();
    std::memcpy(static_cast<char *>(to) + done, staged, part);
  }
}

void synchronize() { state().queue.finish(); }

/// What the stage 'kernel-llvm' makes each launch call.
extern "C" void sconsMlirVulkanLaunch(const char *kernel, const uint32_t *code, size_t codeBytes,
                                      size_t columns, size_t rows, const uint64_t *slots,
                                      size_t slotCount) {
  if (columns == 0)
    return;
  const Driver &vk = driver();
  const uint32_t *most = vk.limits.maxComputeWorkGroupCount;
  if (columns > most[0] || rows > most[1])
    fail(kernel, " needs ", columns, " by ", rows, " workgroups, and ", vk.name, " allows ",
         most[0], " by ", most[1], ". Use smaller inputs.");
  auto &[queue, heap, pipelines] = state();
  const VkPipeline pipeline = pipelines.of(kernel, {code, codeBytes / sizeof *code});
  std::array<uint64_t, Pipelines::pushedSlots> pushed{};
  if (slotCount <= pushed.size()) {
    std::copy_n(slots, slotCount, pushed.begin());
  } else {
    const auto [host, offset] = queue.stage(slotCount * sizeof *slots);
    std::memcpy(host, slots, slotCount * sizeof *slots);
    pushed[0] = queue.staging.address + offset;
  }
  const VkPipelineLayout layout = pipelines.layout;
  queue.record([&](VkCommandBuffer batch) {
    vk.vkCmdBindPipeline(batch, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vk.vkCmdPushConstants(batch, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed, &pushed);
    vk.vkCmdDispatch(batch, columns, rows, 1);
  });
}

} // namespace scons_mlir::device
