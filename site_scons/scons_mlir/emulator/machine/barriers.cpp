// A block's sixteen barriers. They count whole warps.

#include "faults.h"

using namespace emulator;

namespace {

void releaseIfComplete(Block &block, Barrier &barrier) {
  const bool isCounted = barrier.threads && barrier.arrivals * warpSize >= barrier.threads;
  if (!barrier.arrived || (!isCounted && (block.liveWarps & ~barrier.arrived)))
    return;
  for (const u32 number : Each{barrier.waiting}) {
    Warp &warp = block.warps[number];
    warp.yielded = warp.atBarrier; // it goes on in the next round
    warp.atBarrier = 0;
    warp.votesFor = barrier.votesFor;
    warp.votes = barrier.votes;
  }
  block.releasedWarps |= barrier.waiting;
  barrier = {};
}

} // namespace

void emulator::arriveAtBarrier(Warp &warp) {
  Block &block = *warp.block;
  const u32 first = firstOf(warp.live), number = warp.awaited[first];
  if (warp.live & ~lanesWith(warp.awaited, number))
    return;
  const Instruction &instruction = block.launch->kernel.code[warp.next[first] - 1];
  const u32 threads = warp.lanesOf(instruction.source(1))[first];
  if (number >= barrierCount || threads % warpSize)
    raiseFault(warp, first, CUDA_ERROR_ILLEGAL_INSTRUCTION,
               "barrier %u for %u threads: barriers are numbered 0 to 15 and count whole warps",
               number, threads);
  Barrier &barrier = block.barriers[number];
  barrier.threads = threads;
  ++barrier.arrivals;
  barrier.arrived |= 1u << warp.number;
  barrier.votes += __builtin_popcount(warp.live);
  barrier.votesFor += __builtin_popcount(warp.live & ~lanesWith(warp.offered, 0));
  if (instruction.flow == Flow::Barrier) {
    barrier.waiting |= 1u << warp.number;
  } else {
    warp.ready = warp.live;
    warp.atBarrier = 0;
  }
  releaseIfComplete(block, barrier);
}

void emulator::leaveBarriers(Warp &warp) {
  warp.block->liveWarps &= ~(1u << warp.number);
  for (Barrier &barrier : warp.block->barriers)
    releaseIfComplete(*warp.block, barrier);
}
