// The state of running threads. One core runs one block at a time, and a warp's lanes side by side.
#pragma once

#include "launch.h"
#include "products_in_flight.h"

namespace emulator {

struct Block;

struct CallFrame {
  u32 returnTo;
  const Callee *callee;
  std::vector<u64> savedRegisters;
};

/// A cp.async that its thread has not waited for.
struct PendingCopy {
  char *to;
  u32 words[4];
  u32 bytes, group;
};

/// What few kernels need of a thread.
struct ThreadExtras {
  std::vector<CallFrame> calls;
  std::vector<PendingCopy> copies;
  u32 committedGroups = 0;
};

struct alignas(64) Warp {
  /// The position of each lane's next instruction.
  u32 next[warpSize];
  /// What each waiting lane has brought, and the mask or the barrier that it waits for.
  u32 offered[warpSize], awaited[warpSize];
  u32 threadIndex[3][warpSize];

  char *registers;
  Block *block;
  u32 number;

  // Sets of lanes. Each live one is in one of the other four.
  u32 live, ready, yielded, meeting, atBarrier;
  u32 partners; ///< All the lanes of the meeting that is being run.

  u32 loopTurns;
  u32 votesFor, votes; ///< The count of true predicates at the last barrier, and of all.
  ThreadExtras extras[warpSize];
  ProductsInFlight products;

  template <typename T = u32> T *lanesOf(Slot slot) const {
    return static_cast<T *>(__builtin_assume_aligned(registers + slot, 64));
  }
  char *localMemory(u32 lane) const;
};

/// Addresses that one access is known to be able to reach.
struct Window {
  u64 start, lastOffset;
  u64 toHost; ///< Added to an address, it gives the place of the bytes.
};

struct Barrier {
  u32 threads; ///< 0 for the whole block.
  u32 arrivals;
  u32 arrived, waiting; ///< Sets of warps.
  u32 votesFor, votes;
};

constexpr u32 mostWarps = mostThreads / warpSize, barrierCount = 16;
/// Staggered, or the same variable of all lanes would compete for one set of the cache.
constexpr u64 localStride = localCapacity + 64;

struct Block {
  Warp warps[mostWarps];
  const Launch *launch;
  Dim3 index;
  char *shared, *local;
  std::vector<Window> windows; ///< For each site.
  Barrier barriers[barrierCount];
  u32 liveWarps, releasedWarps;

  /// After memory has been freed, and for a new launch.
  void forgetWindows() { windows.assign(launch->kernel.sites.size(), {1ul << 63, 0, 0}); }
};

inline char *Warp::localMemory(u32 lane) const {
  return block->local + (number * warpSize + lane) * localStride;
}

inline u32 lanesWith(const u32 *words, u32 wanted) {
  using Words = u32 __attribute__((ext_vector_type(warpSize))); // as clang 20 spells it
  using Bits = bool __attribute__((ext_vector_type(warpSize)));
  Words all;
  __builtin_memcpy(&all, words, sizeof all);
  return bitCast<u32>(__builtin_convertvector(all == wanted, Bits));
}

/// Runs `work(lane)` for each. Lanes must not depend on one another, as they run in vectors.
[[gnu::always_inline]] inline void forLanes(u32 lanes, auto work) {
  constexpr u32 vector = 8;
  if (lanes == allLanes) [[likely]] {
#pragma clang loop vectorize(assume_safety) vectorize_width(vector)                                \
    interleave_count(warpSize / vector)
    for (u64 lane = 0; lane < warpSize; ++lane)
      work(lane);
    return;
  }
  while (lanes) {
    const u64 first = firstOf(lanes);
    if ((lanes >> first & lowBits(vector)) != lowBits(vector)) {
      work(first);
      lanes &= lanes - 1;
      continue;
    }
#pragma clang loop vectorize(assume_safety) vectorize_width(vector)
    for (u64 lane = first; lane < first + vector; ++lane)
      work(lane);
    lanes &= ~(lowBits(vector) << first);
  }
}

/// Runs lanes until each has exited, has yielded, or waits for more than its warp can give.
/// `laneOrder` is null where they run side by side.
void runWarp(Warp &warp, const u8 *laneOrder);

/// Counts the warp at a barrier if all its lanes wait at the same one.
void arriveAtBarrier(Warp &warp);
/// A barrier does not wait for warps that have exited.
void leaveBarriers(Warp &warp);

} // namespace emulator
