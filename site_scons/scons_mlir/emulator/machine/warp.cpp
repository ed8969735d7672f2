// Runs the lanes of one warp.
//
// Those at the earliest instruction run together. Translation has put the code in an order in which
// lanes that took different branches then meet again where they would on a GPU.

#include "faults.h"

#include <utility>

using namespace emulator;

namespace {

/// A loop that may wait for another thread lets the others run after this many turns.
constexpr u32 turnsBetweenYields = 1024;

const Kernel &kernelOf(const Warp &warp) { return warp.block->launch->kernel; }

void park(Warp &warp, u32 lanes, u32 position) {
  forLanes(lanes, [&](u32 lane) { warp.next[lane] = position; });
}

void offer(Warp &warp, u32 lanes, Slot offered, Slot awaited) {
  const u32 *offers = warp.lanesOf(offered), *wishes = warp.lanesOf(awaited);
  forLanes(lanes, [&](u32 lane) {
    warp.offered[lane] = offers[lane];
    warp.awaited[lane] = wishes[lane];
  });
}

/// Returns whether these lanes are all that they wait for, and so have met.
bool joinMeeting(Warp &warp, const Instruction &instruction, u32 lanes) {
  offer(warp, lanes, instruction.source(0), instruction.operands.back());
  const u32 mask = warp.awaited[firstOf(lanes)];
  if ((mask & warp.live) == lanes && !(lanes & ~lanesWith(warp.awaited, mask))) [[likely]] {
    warp.partners = lanes;
    instruction.run(warp, instruction, lanes);
    return true;
  }
  for (const u32 lane : Each{lanes})
    if (!(warp.awaited[lane] >> lane & 1))
      raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "a lane runs a %s whose mask %#010x leaves it out", instruction.name,
                 warp.awaited[lane]);
  warp.meeting |= lanes;
  return false;
}

/// Lanes meet if they have one mask and one kind of instruction, even at different places.
void holdMeetings(Warp &warp) {
  const auto instructionOf = [&](u32 lane) -> const Instruction & {
    return kernelOf(warp).code[warp.next[lane] - 1];
  };
  for (u32 unseen = warp.meeting; unseen;) {
    const u32 first = firstOf(unseen), mask = warp.awaited[first];
    u32 arrived = 0;
    for (const u32 lane : Each{unseen & lanesWith(warp.awaited, mask)})
      arrived |= u32(instructionOf(lane).run == instructionOf(first).run) << lane;
    unseen &= ~arrived;
    if (arrived != (mask & warp.live))
      continue;
    warp.partners = arrived;
    warp.meeting &= ~arrived;
    warp.ready |= arrived;
    for (u32 lanes; arrived; arrived &= ~lanes) {
      const Instruction &instruction = instructionOf(firstOf(arrived));
      lanes = arrived & lanesWith(warp.next, warp.next[firstOf(arrived)]);
      instruction.run(warp, instruction, lanes);
    }
  }
}

/// Takes these lanes out of those that run on from `next`.
void divert(Warp &warp, const Instruction &instruction, u32 lanes, u32 next) {
  if (instruction.flow == Flow::Exit) {
    warp.live &= ~lanes;
    warp.ready &= ~lanes;
    return;
  }
  const bool branches = instruction.flow == Flow::Branch || instruction.flow == Flow::Loop;
  park(warp, lanes, branches ? instruction.target : next);
  if (instruction.flow == Flow::Call || instruction.flow == Flow::Return)
    return instruction.run(warp, instruction, lanes);
  if (instruction.flow == Flow::Branch)
    return;
  warp.ready &= ~lanes;
  if (instruction.flow == Flow::Loop) {
    warp.yielded |= lanes;
  } else if (instruction.flow != Flow::Meet) {
    offer(warp, lanes, instruction.source(2), instruction.source(0));
    warp.atBarrier |= lanes;
  }
}

/// Until they part, wait, or reach `limit`, where other lanes are.
void runLanes(Warp &warp, u32 lanes, u32 next, u32 limit) {
  const Kernel &kernel = kernelOf(warp);
  const Instruction *code = kernel.code.data();
  while (next < limit) {
    const Instruction &instruction = code[next++];
    u32 active = lanes;
    if (instruction.guard) {
      const u32 isFalse = lanesWith(warp.lanesOf(instruction.guard), 0);
      if (!(active &= instruction.isGuardNegated ? isFalse : ~isFalse))
        continue;
    }
    if (instruction.flow == Flow::Next) [[likely]] {
      instruction.run(warp, instruction, active);
    } else if (instruction.flow == Flow::Branch && active == lanes) {
      next = instruction.target;
    } else if (instruction.flow == Flow::Loop &&
               (!kernel.mayPoll || ++warp.loopTurns % turnsBetweenYields)) {
      next = instruction.target;
    } else if (instruction.flow != Flow::Meet || !joinMeeting(warp, instruction, active)) {
      divert(warp, instruction, active, next);
      lanes &= ~active;
      break;
    }
  }
  park(warp, lanes, next);
}

u32 earliestOf(const Warp &warp, u32 lanes) {
  u32 earliest = ~0u;
  for (u32 lane = 0; lane < warpSize; ++lane)
    earliest = std::min(earliest, lanes >> lane & 1 ? warp.next[lane] : ~0u);
  return earliest;
}

void runEarliest(Warp &warp) {
  const u32 next = earliestOf(warp, warp.ready);
  const u32 lanes = warp.ready & lanesWith(warp.next, next);
  runLanes(warp, lanes, next, lanes == warp.ready ? ~0u : earliestOf(warp, warp.ready & ~lanes));
}

void runInTurn(Warp &warp, const u8 *laneOrder) {
  for (u32 turn = 0; turn < warpSize; ++turn)
    for (const u32 lane = laneOrder[turn]; warp.ready >> lane & 1;)
      runLanes(warp, 1u << lane, warp.next[lane], ~0u);
}

} // namespace

void emulator::runWarp(Warp &warp, const u8 *laneOrder) {
  warp.ready |= std::exchange(warp.yielded, 0);
  while (warp.ready) {
    laneOrder ? runInTurn(warp, laneOrder) : runEarliest(warp);
    if (warp.meeting)
      holdMeetings(warp);
    if (warp.atBarrier && warp.atBarrier == warp.live)
      arriveAtBarrier(warp);
  }
  if (!warp.live)
    leaveBarriers(warp);
}
