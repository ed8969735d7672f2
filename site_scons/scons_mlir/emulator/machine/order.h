// The order in which blocks, warps and lanes take their turns. CUDA promises none.
#pragma once

#include "../driver/settings.h"

#include <numeric>
#include <utility>

namespace emulator {

/// SplitMix64, which gives the same numbers with any C++ library.
struct Random {
  u64 state;

  u64 below(u64 limit) {
    u64 bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) % limit;
  }
};

/// Only a forward run uses several cores, so one generator serves.
inline Random &randomOrder() {
  static Random random = {settings.seed};
  return random;
}

/// The numbers below 32: a warp's lanes, or a block's warps.
struct Turns {
  u8 numbers[warpSize];

  void deal() {
    for (u32 turn = 0; turn < warpSize; ++turn) {
      numbers[turn] = settings.order == Order::Reverse ? warpSize - 1 - turn : turn;
      if (settings.order == Order::Shuffle)
        std::swap(numbers[turn], numbers[randomOrder().below(turn + 1)]);
    }
  }
};

/// A grid may be too large to list, so a shuffle walks it in steps of a random length.
struct BlockTurns {
  u64 count, first = 0, step = 1;

  explicit BlockTurns(u64 count) : count(count) {
    if (settings.order == Order::Reverse)
      first = step = count - 1;
    if (settings.order != Order::Shuffle)
      return;
    first = randomOrder().below(count);
    do
      step = randomOrder().below(count);
    while (std::gcd(step, count) != 1);
  }

  u64 at(u64 turn) const { return (first + (unsigned __int128)step * turn) % count; }
};

} // namespace emulator
