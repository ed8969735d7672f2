// Runs the threads of one block on one core.
//
// Each thread is a fiber. A warp runs in rounds: every lane that can run does so until it stops,
// then jumps to the next. After a round, the lanes that have all met are released together.

#include "faults.h"
#include "memory.h"
#include "order.h"
#include "watch.h"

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
constexpr u32 mostWarps = mostThreads / warpSize;

/// One core's fibers. They live on from block to block, so starting a thread is only a switch.
struct Core {
  Thread scheduler;
  Thread threads[mostThreads];
  Warp warps[mostWarps];
  u32 chainedLanes[mostWarps]; ///< The lanes that `Thread::next` leads through.
  Thread *chainStart[mostWarps];
  Range stacks[mostThreads];
  Turns laneTurns, warpTurns;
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
    core->launch->entry(core->launch->parameters);
    waitFor(Request::of(Stop::Exit, 0), poison);
  }
}

void createFiber(u32 number) {
  Thread &thread = core->threads[number];
  char *stack = mapOrFault(stackSize);
  core->stacks[number] = {reinterpret_cast<u64>(stack), stackSize};
  // Staggered, or the tops of all stacks would compete for one set of the cache.
  char *top = stack + stackSize - number % warpSize * 320;
  thread.stack = top - sizeof(void *); // as if it had been called
  thread.resume = runFiber;
  thread.warp = &core->warps[number / warpSize];
  thread.warp->number = number / warpSize;
}

/// A shuffled run takes a new order in each block, and after each barrier.
void dealTurns() {
  core->laneTurns.deal();
  core->warpTurns.deal();
  memset(core->chainedLanes, 0, sizeof core->chainedLanes);
}

void chain(u32 warp, u32 lanes) {
  core->chainedLanes[warp] = lanes;
  Thread **link = &core->chainStart[warp];
  for (const u32 lane : core->laneTurns.numbers)
    if (lanes >> lane & 1) {
      *link = &core->threads[warp * warpSize + lane];
      link = &(*link)->next;
    }
  *link = &core->scheduler;
}

WITH_AVX u32 lanesWith(const Warp &warp, Request request) {
  using Words = u64 __attribute__((ext_vector_type(warpSize))); // as clang 20 spells it
  using Bits = bool __attribute__((ext_vector_type(warpSize)));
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
  case Stop::Multiply:
    return "mma.sync";
  case Stop::LoadMatrix:
    return "ldmatrix";
  default:
    return "shuffle";
  }
}

/// The lanes that wait at the site of the lowest rank, if any wait at one.
WITH_AVX u32 lanesAtFirstSite(const Warp &warp) {
  const u64 lowest = Request::of(Stop::Access, 0).bits;
  u64 rank = ~0ul;
  for (const Request request : warp.requests)
    rank = request.bits - lowest < rank ? request.bits - lowest : rank;
  return rank >> 32 ? 0 : lanesWith(warp, Request::of(Stop::Access, rank));
}

/// After a round: the lanes whose partners have all arrived or exited.
WITH_AVX u32 releaseLanes(u32 number) {
  Warp &warp = core->warps[number];
  warp.liveLanes = ~lanesWith(warp, Request::of(Stop::Exit, 0));
  if (const u32 lanes = settings.watches ? lanesAtFirstSite(warp) : 0) {
    watchRequest(lanes);
    return lanes;
  }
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
    switchThread(&core->scheduler, core->chainStart[number]);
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
  dropCopies(threadCount);
  u32 liveWarps = allLanes >> (mostWarps - core->warpCount);
  for (u32 released = liveWarps; liveWarps; released = releaseWarps(liveWarps)) {
    if (!released)
      reportDeadlock();
    if (settings.order == Order::Shuffle)
      dealTurns();
    if (settings.watches)
      watchBarrier();
    for (const u32 number : core->warpTurns.numbers) {
      if (!(released >> number & 1))
        continue;
      runWarp(number);
      if (!core->warps[number].liveLanes)
        liveWarps &= ~(1u << number);
    }
  }
}

void runToEnd(const Launch &launch, u32 number) {
  currentThread = &core->threads[number];
  launch.entry(launch.parameters);
}

bool needsFibers(const Launch &launch) { return launch.kernel.synchronises || settings.watches; }

} // namespace

void emulator::prepareBlocks(const Launch &launch) {
  currentThread = nullptr;
  currentBlock = {.index = {}, .size = launch.blockSize, .gridSize = launch.gridSize, .shared = {}};
  if (!core) {
    core = reinterpret_cast<Core *>(mapOrFault(roundUp(sizeof(Core), pageSize)));
    core->sharedEnd = mapOrFault(sharedCapacity) + sharedCapacity;
    dealTurns();
  }
  core->launch = &launch;
  // Near the guard page, so that an overrun faults.
  currentBlock.shared =
      settings.watches ? watchedShared : core->sharedEnd - roundUp(launch.sharedBytes, 128);

  const u32 threadCount = launch.blockSize.count();
  Dim3 index = {};
  for (u32 number = 0; number < threadCount; ++number, advance(index, launch.blockSize)) {
    core->threads[number].index = index;
    core->threads[number].lane = number % warpSize;
  }
  if (!needsFibers(launch))
    return;
  while (core->fiberCount < threadCount)
    createFiber(core->fiberCount++);
  // Every lane now stands at Exit: either it never ran, or it ran to its end.
  core->warpCount = roundUp(threadCount, warpSize) / warpSize;
  memset(core->warps[core->warpCount - 1].offered, poison, sizeof(Warp::offered));
}

void emulator::runBlock(const Launch &launch) {
  if (launch.sharedBytes)
    memset(currentBlock.shared, poison, roundUp(launch.sharedBytes, 128));
  const u32 threadCount = launch.blockSize.count();
  if (needsFibers(launch))
    return runAsFibers(threadCount);
  if (settings.order == Order::Forward) {
    for (u32 number = 0; number < threadCount; ++number)
      runToEnd(launch, number);
    return;
  }
  dealTurns();
  for (const u32 warp : core->warpTurns.numbers)
    for (u32 turn = 0; turn < warpSize && warp * warpSize < threadCount; ++turn)
      if (const u32 number = warp * warpSize + core->laneTurns.numbers[turn]; number < threadCount)
        runToEnd(launch, number);
}

bool emulator::isOnOwnStack(u64 address) {
  return core->stacks[currentThread - core->threads].contains(address);
}
