// Runs the threads of one block on one core.
//
// Each thread is a fiber. A warp runs in rounds: every lane that can run does so until it stops,
// then jumps to the next. After a round, the lanes that have all met are released together.

#include "faults.h"
#include "memory.h"

#include <stdio.h>
#include <string.h>

using namespace emulator;

__thread Thread *emulator::currentThread;
__thread Block emulator::currentBlock;

// Kernels leave the AVX registers in use, and SSE code after that is slow on some processors.
#define WITH_AVX [[gnu::target("avx2")]]

namespace {

/// The most local memory that CUDA gives a thread, and room for the C library.
constexpr u64 stackSize = (512 + 64) << 10;
constexpr u64 sharedCapacity = 256 << 10;
constexpr u32 mostWarps = mostThreads / warpSize;

/// One core's fibers. They live on from block to block, so starting a thread is only a switch.
struct Core {
  Thread scheduler;
  Thread threads[mostThreads];
  Warp warps[mostWarps];
  u32 chainedLanes[mostWarps]; ///< The lanes that `Thread::next` leads through.
  u32 fiberCount, warpCount;
  const Launch *launch;
  char *sharedEnd;
};

[[gnu::tls_model("initial-exec")]] __thread Core *core;

u32 firstLane(u32 lanes) { return __builtin_ctz(lanes); }

char *mapOrFault(u64 size) {
  char *mapped = mapGuarded(size);
  if (!mapped)
    raiseFault(CUDA_ERROR_OUT_OF_MEMORY, "the host has no memory left for its threads");
  return mapped;
}

[[noreturn]] WITH_AVX void runFiber() {
  for (;;) {
    core->launch->kernel.entry(core->launch->parameters);
    waitFor(Request::of(Stop::Exit, 0), poison);
  }
}

void createFiber(u32 number) {
  Thread &thread = core->threads[number];
  // Staggered, or the tops of all stacks would compete for one set of the cache.
  char *top = mapOrFault(stackSize) + stackSize - number % warpSize * 320;
  thread.stack = top - sizeof(void *); // as if it had been called
  thread.resume = runFiber;
  thread.warp = &core->warps[number / warpSize];
}

void chain(u32 warp, u32 lanes) {
  core->chainedLanes[warp] = lanes;
  Thread *threads = &core->threads[warp * warpSize];
  while (lanes) {
    Thread &thread = threads[firstLane(lanes)];
    lanes &= lanes - 1;
    thread.next = lanes ? &threads[firstLane(lanes)] : &core->scheduler;
  }
}

WITH_AVX u32 lanesWith(const Warp &warp, Request request) {
  using Words [[clang::ext_vector_type(warpSize)]] = u64;
  using Bits [[clang::ext_vector_type(warpSize)]] = bool;
  Words requests;
  memcpy(&requests, warp.requests, sizeof requests);
  return __builtin_bit_cast(u32, __builtin_convertvector(requests == request.bits, Bits));
}

const char *nameOf(Stop stop) {
  switch (stop) {
  case Stop::Barrier:
    return "barrier";
  case Stop::WarpBarrier:
    return "warp barrier";
  case Stop::Vote:
    return "vote";
  case Stop::Reduce:
    return "redux";
  default:
    return "shuffle";
  }
}

/// After a round: the lanes whose partners have all arrived or exited.
WITH_AVX u32 releaseLanes(u32 number) {
  Warp &warp = core->warps[number];
  warp.liveLanes = ~lanesWith(warp, Request::of(Stop::Exit, 0));
  u32 released = 0;
  for (u32 unseen = warp.liveLanes; unseen;) {
    const Request request = warp.requests[firstLane(unseen)];
    const u32 arrived = lanesWith(warp, request);
    unseen &= ~arrived;
    if (request.stop() == Stop::Barrier)
      continue;
    if (const u32 strangers = arrived & ~request.mask()) {
      currentThread = &core->threads[number * warpSize + firstLane(strangers)];
      raiseFault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a lane runs a %s whose mask %#010x leaves it out",
                 nameOf(request.stop()), request.mask());
    }
    if (arrived == (request.mask() & warp.liveLanes))
      released |= arrived;
  }
  memcpy(warp.exchanged, warp.offered, sizeof warp.offered);
  return released;
}

/// Runs a warp's live lanes until each has exited, or waits for more than its warp can give.
WITH_AVX void runWarp(u32 number) {
  for (u32 lanes = core->warps[number].liveLanes; lanes; lanes = releaseLanes(number)) {
    if (lanes != core->chainedLanes[number])
      chain(number, lanes);
    switchThread(&core->scheduler, &core->threads[number * warpSize + firstLane(lanes)]);
  }
}

/// The warps whose live lanes all wait at this barrier.
WITH_AVX u32 warpsAt(Request barrier, u32 liveWarps) {
  u32 arrived = 0;
  for (; liveWarps; liveWarps &= liveWarps - 1) {
    const Warp &warp = core->warps[firstLane(liveWarps)];
    arrived |= u32(lanesWith(warp, barrier) == warp.liveLanes) << firstLane(liveWarps);
  }
  return arrived;
}

/// The warps that pass a barrier now. A barrier does not wait for warps that have exited.
u32 releaseWarps(u32 liveWarps) {
  const u32 liveCount = __builtin_popcount(liveWarps);
  for (u32 unseen = liveWarps; unseen; unseen &= unseen - 1) {
    const Warp &warp = core->warps[firstLane(unseen)];
    const Request request = warp.requests[firstLane(warp.liveLanes)];
    if (request.stop() != Stop::Barrier)
      continue;
    const u32 counted = request.barrierThreads() / warpSize;
    const u32 needed = counted && counted < liveCount ? counted : liveCount;
    u32 arrived = warpsAt(request, liveWarps);
    while (u32(__builtin_popcount(arrived)) > needed)
      arrived &= ~(0x80000000u >> __builtin_clz(arrived));
    if (u32(__builtin_popcount(arrived)) == needed)
      return arrived;
  }
  return 0;
}

/// Names two threads that wait for different things. Threads that all agreed would be released.
[[noreturn]] void reportDeadlock() {
  const auto requestOf = [](u32 n) { return core->warps[n / warpSize].requests[n % warpSize]; };
  u32 one = 0;
  while (requestOf(one).stop() == Stop::Exit)
    ++one;
  u32 other = one;
  while (requestOf(other).stop() == Stop::Exit || requestOf(other).bits == requestOf(one).bits)
    ++other;

  char places[2][48];
  for (int i = 0; i < 2; ++i) {
    const Request request = requestOf(i ? other : one);
    if (request.stop() == Stop::Barrier)
      snprintf(places[i], sizeof places[i], "barrier %u", request.barrierId());
    else
      snprintf(places[i], sizeof places[i], "a %s with mask %#010x", nameOf(request.stop()),
               request.mask());
  }
  currentThread = nullptr;
  raiseFault(CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: thread %u waits at %s, and thread %u at %s", one,
             places[0], other, places[1]);
}

void runAsFibers(u32 threadCount) {
  for (u32 number = 0; number < core->warpCount; ++number) {
    const u32 lanes = threadCount - number * warpSize;
    core->warps[number].liveLanes = lanes < warpSize ? (1u << lanes) - 1 : allLanes;
  }
  u32 liveWarps = allLanes >> (mostWarps - core->warpCount);
  for (u32 released = liveWarps; liveWarps; released = releaseWarps(liveWarps)) {
    if (!released)
      reportDeadlock();
    for (; released; released &= released - 1) {
      const u32 number = firstLane(released);
      runWarp(number);
      if (!core->warps[number].liveLanes)
        liveWarps &= ~(1u << number);
    }
  }
}

} // namespace

void emulator::prepareBlocks(const Launch &launch) {
  currentThread = nullptr;
  currentBlock = {.index = {}, .size = launch.blockSize, .gridSize = launch.gridSize, .shared = {}};
  if (!core) {
    core = reinterpret_cast<Core *>(mapOrFault(roundUp(sizeof(Core), pageSize)));
    core->sharedEnd = mapOrFault(sharedCapacity) + sharedCapacity;
  }
  core->launch = &launch;
  // Near the guard page, so that an overrun faults.
  currentBlock.shared = core->sharedEnd - roundUp(launch.sharedBytes, 128);

  const u32 threadCount = launch.blockSize.count();
  Dim3 index = {};
  for (u32 number = 0; number < threadCount; ++number, advance(index, launch.blockSize)) {
    core->threads[number].index = index;
    core->threads[number].lane = number % warpSize;
  }
  if (!launch.kernel.synchronises)
    return;
  while (core->fiberCount < threadCount)
    createFiber(core->fiberCount++);
  // Every lane now stands at Exit: either it never ran, or it ran to its end.
  core->warpCount = roundUp(threadCount, warpSize) / warpSize;
  memset(core->warps[core->warpCount - 1].offered, poison, sizeof(Warp::offered));
}

void emulator::runBlock(const Launch &launch) {
  if (launch.sharedBytes)
    memset(currentBlock.shared, poison, core->sharedEnd - currentBlock.shared);
  const u32 threadCount = launch.blockSize.count();
  if (launch.kernel.synchronises)
    return runAsFibers(threadCount);
  for (Thread *thread = core->threads, *end = thread + threadCount; thread != end; ++thread) {
    currentThread = thread;
    launch.kernel.entry(launch.parameters);
  }
}
