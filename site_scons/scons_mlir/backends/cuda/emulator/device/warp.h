// Operations among the lanes of a warp, as the PTX manual defines them.
#pragma once

INLINED void nvvm_bar_warp_sync(u32 mask) { waitFor(Request::of(Stop::WarpBarrier, mask), 0); }

// shfl.sync

template <typename T> struct Shuffled {
  T value;
  bool inRange;
};

/// `packed` holds the clamp in bits 0 to 4 and the segment mask in bits 8 to 12.
template <Stop mode, typename T>
[[gnu::always_inline]] inline Shuffled<T> shuffle(u32 mask, T value, u32 operand, u32 packed) {
  const Thread *self = waitFor(Request::of(mode, mask), __builtin_bit_cast(u32, value));
  const int lane = self->lane % warpSize, step = operand % warpSize;
  const int clamp = packed % warpSize, segment = (packed >> 8) % warpSize;
  const int first = lane & segment, bound = first | (clamp & ~segment);
  const int wanted = mode == Stop::ShuffleUp          ? lane - step
                     : mode == Stop::ShuffleDown      ? lane + step
                     : mode == Stop::ShuffleButterfly ? lane ^ step
                                                      : first | (step & ~segment);
  const bool inRange = mode == Stop::ShuffleUp ? wanted >= bound : wanted <= bound;
  const int source = inRange ? wanted : lane;
  const bool takesPart = mask == allLanes || (mask >> source & 1);
  return {__builtin_bit_cast(T, takesPart ? self->warp->exchanged[source] : poison), inRange};
}

#define SHUFFLE(name, mode, T)                                                                     \
  INLINED T nvvm_shfl_sync_##name(u32 mask, T value, u32 operand, u32 packed) {                    \
    return shuffle<Stop::mode>(mask, value, operand, packed).value;                                \
  }                                                                                                \
  INLINED void nvvm_shfl_sync_##name##p_into(Shuffled<T> *result, u32 mask, T value, u32 operand,  \
                                             u32 packed) {                                         \
    *result = shuffle<Stop::mode>(mask, value, operand, packed);                                   \
  }
#define SHUFFLES(name, mode) SHUFFLE(name##_i32, mode, u32) SHUFFLE(name##_f32, mode, float)

SHUFFLES(up, ShuffleUp)
SHUFFLES(down, ShuffleDown)
SHUFFLES(bfly, ShuffleButterfly)
SHUFFLES(idx, ShuffleIndex)

// vote.sync and redux.sync. Lanes that have exited take no part.

template <typename T, typename Combine>
static T combineLanes(Stop stop, u32 mask, T value, Combine combine) {
  const Warp *warp = waitFor(Request::of(stop, mask), value)->warp;
  u32 lanes = mask & warp->liveLanes;
  T result = warp->exchanged[__builtin_ctz(lanes)];
  while (lanes &= lanes - 1)
    result = combine(result, T(warp->exchanged[__builtin_ctz(lanes)]));
  return result;
}

extern "C" u32 nvvm_vote_ballot_sync(u32 mask, bool vote) {
  const u32 bit = u32(vote) << currentThread->lane;
  return combineLanes(Stop::Vote, mask, bit, [](u32 a, u32 b) { return a | b; });
}
INLINED bool nvvm_vote_any_sync(u32 mask, bool vote) { return nvvm_vote_ballot_sync(mask, vote); }
INLINED bool nvvm_vote_all_sync(u32 mask, bool vote) { return !nvvm_vote_ballot_sync(mask, !vote); }
INLINED bool nvvm_vote_uni_sync(u32 mask, bool vote) {
  const u32 ayes = nvvm_vote_ballot_sync(mask, vote);
  return ayes == 0 || ayes == (mask & currentThread->warp->liveLanes);
}

#define REDUCTION(name, T, combined)                                                               \
  extern "C" T nvvm_redux_sync_##name(T value, u32 mask) {                                         \
    return combineLanes(Stop::Reduce, mask, value, [](T a, T b) { return combined; });             \
  }

REDUCTION(add, u32, a + b)
REDUCTION(and, u32, (a & b))
REDUCTION(or, u32, a | b)
REDUCTION(xor, u32, a ^ b)
REDUCTION(min, int, a < b ? a : b)
REDUCTION(max, int, a > b ? a : b)
REDUCTION(umin, u32, a < b ? a : b)
REDUCTION(umax, u32, a > b ? a : b)
