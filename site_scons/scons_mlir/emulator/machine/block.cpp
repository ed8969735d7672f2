// Runs the threads of one block on one core, in rounds: each warp that can run does, until it
// waits.

#include "../driver/memory.h"
#include "faults.h"
#include "order.h"
#include "watch.h"

#include <algorithm>
#include <stdio.h>
#include <string.h>
#include <utility>

using namespace emulator;

namespace {

/// Each core keeps these from launch to launch.
struct Core {
  struct alignas(64) CacheLine {
    char bytes[64];
  };

  Block block = {};
  std::vector<CacheLine> registers;
  Turns laneTurns, warpTurns;
};

thread_local Core *core;

char *mapOrFault(u64 size) {
  char *mapped = mapPages(size);
  if (!mapped)
    raiseFault(CUDA_ERROR_OUT_OF_MEMORY, "the host has no memory left for its threads");
  return mapped;
}

void dealTurns() {
  core->laneTurns.deal();
  core->warpTurns.deal();
}

void prepareWarp(Warp &warp, const Launch &launch) {
  memset(warp.registers, poison, launch.kernel.registerBytes);
  for (const Register &constant : launch.kernel.constants) {
    if (constant.isWide)
      std::fill_n(warp.lanesOf<u64>(constant.slot), warpSize, constant.value);
    else
      std::fill_n(warp.lanesOf(constant.slot), warpSize, constant.value);
  }
  for (u32 lane = 0; lane < warpSize; ++lane) {
    const Dim3 index = launch.blockSize.indexOf(warp.number * warpSize + lane);
    warp.threadIndex[0][lane] = index.x;
    warp.threadIndex[1][lane] = index.y;
    warp.threadIndex[2][lane] = index.z;
  }
}

void startWarp(Warp &warp, const Launch &launch) {
  const u32 threads = launch.blockSize.count() - warp.number * warpSize;
  warp.live = warp.ready = lowBits(std::min(threads, warpSize));
  warp.yielded = warp.meeting = warp.atBarrier = warp.loopTurns = 0;
  std::fill_n(warp.next, warpSize, launch.kernel.start);
  warp.products.reset();
  if (launch.kernel.usesExtras)
    for (ThreadExtras &extras : warp.extras) {
      extras.calls.clear();
      extras.copies.clear();
    }
}

void describeWait(const Block &block, u32 thread, char (&text)[64]) {
  const Warp &warp = block.warps[thread / warpSize];
  const u32 lane = thread % warpSize;
  if (warp.atBarrier >> lane & 1)
    snprintf(text, sizeof text, "barrier %u", warp.awaited[lane]);
  else if (warp.meeting >> lane & 1)
    snprintf(text, sizeof text, "a %s with mask %#010x",
             block.launch->kernel.code[warp.next[lane] - 1].name, warp.awaited[lane]);
  else
    text[0] = 0;
}

/// Names two threads that wait for different things.
[[noreturn]] void reportDeadlock(const Block &block) {
  const u32 first = firstOf(block.liveWarps), last = block.launch->blockSize.count() - 1;
  const u32 one = first * warpSize + firstOf(block.warps[first].live);
  char place[64], otherPlace[64];
  describeWait(block, one, place);
  u32 other = one;
  do
    describeWait(block, other += other < last, otherPlace);
  while (other < last && (!otherPlace[0] || !strcmp(place, otherPlace)));
  raiseFault(CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: thread %u waits at %s, and thread %u at %s", one,
             place, other, otherPlace);
}

u32 warpCountOf(const Launch &launch) {
  return roundUp(launch.blockSize.count(), warpSize) / warpSize;
}

} // namespace

void emulator::prepareBlocks(const Launch &launch) {
  if (!core) {
    core = new Core;
    core->block.shared = mapOrFault(sharedCapacity);
    dealTurns();
  }
  Block &block = core->block;
  block.launch = &launch;
  block.forgetWindows();
  if (launch.kernel.localBytes && !block.local)
    block.local = mapOrFault(mostThreads * localStride);
  const u64 lines = launch.kernel.registerBytes / sizeof(Core::CacheLine);
  core->registers.resize(std::max(core->registers.size(), lines * warpCountOf(launch)));
  for (u32 number = 0; number < warpCountOf(launch); ++number) {
    Warp &warp = block.warps[number];
    warp.block = &block;
    warp.number = number;
    warp.registers = core->registers[number * lines].bytes;
    prepareWarp(warp, launch);
  }
}

void emulator::runBlock(u64 blockNumber) {
  Block &block = core->block;
  const Launch &launch = *block.launch;
  enterBlock(blockNumber);
  block.index = launch.gridSize.indexOf(blockNumber);
  memset(block.shared, poison, roundUp(launch.sharedBytes(), 128));
  if (settings.watches)
    watchBlock();
  std::fill_n(block.barriers, barrierCount, Barrier{});
  block.liveWarps = block.releasedWarps = lowBits(warpCountOf(launch));
  for (const u32 number : Each{block.liveWarps})
    startWarp(block.warps[number], launch);

  // Counts are those of a GPU only where lanes run side by side.
  const bool takesTurns = settings.order != Order::Together && !settings.watches;
  for (u32 runnable = block.liveWarps; block.liveWarps;) {
    if (!runnable)
      reportDeadlock(block);
    if (settings.order == Order::Shuffle)
      dealTurns();
    if (std::exchange(block.releasedWarps, 0) && settings.watches)
      watchBarrier();
    for (const u32 number : core->warpTurns.numbers)
      if (runnable >> number & 1)
        runWarp(block.warps[number], takesTurns ? core->laneTurns.numbers : nullptr);
    runnable = 0;
    for (const u32 number : Each{block.liveWarps})
      runnable |= u32(block.warps[number].yielded != 0) << number;
  }
}
