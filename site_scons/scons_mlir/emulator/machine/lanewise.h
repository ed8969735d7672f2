// Makes a handler of a lambda that computes one lane's result.
#pragma once

#include "warp.h"

#include <type_traits>
#include <utility>

namespace emulator {

template <typename T> using LaneOf = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <typename T> T fromLane(LaneOf<T> bits) {
  if constexpr (std::is_floating_point_v<T>)
    return bitCast<T>(bits);
  else
    return T(bits);
}

template <typename T> LaneOf<T> toLane(T value) {
  if constexpr (std::is_floating_point_v<T>)
    return bitCast<LaneOf<T>>(value);
  else
    return LaneOf<T>(value);
}

struct Lanewise {
  Handler run;
  bool isResultWide;
  u32 wideSources;
};

template <typename F, typename Result, typename... Sources>
constexpr Lanewise lanewiseOf(Result (F::*)(Sources...) const) {
  return []<u64... position>(std::index_sequence<position...>) {
    const Handler run = [](Warp &warp, const Instruction &instruction, u32 lanes) {
      LaneOf<Result> *result = warp.lanesOf<LaneOf<Result>>(instruction.operands[0]);
      const void *sources[] = {warp.lanesOf(instruction.operands[1 + position])...};
      forLanes(lanes, [&](u32 lane) {
        result[lane] = toLane(F{}(
            fromLane<Sources>(static_cast<const LaneOf<Sources> *>(sources[position])[lane])...));
      });
    };
    return Lanewise{run, sizeof(Result) == 8, ((u32(sizeof(Sources) == 8) << position) | ...)};
  }(std::index_sequence_for<Sources...>());
}

} // namespace emulator
