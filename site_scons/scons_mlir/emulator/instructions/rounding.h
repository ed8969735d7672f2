// Float formats, and the ways of rounding to them. The narrow ones are computed with as f32.
#pragma once

#include "instructions.h"

namespace emulator {

enum class Rounding : u32 { Nearest, TowardZero, Down, Up, NearestAway };

inline Rounding takeRounding(Decoder &d) {
  return Rounding(std::max(d.choose({"rn", "rz", "rm", "rp", "rna"}), 0));
}

/// Makes the last instruction, which is one of the host's own, round so.
void roundLast(Decoder &d, Rounding rounding);

/// Rounds toward zero, and sets the last bit if that lost anything. Rounding the result again, to a
/// narrower format, is then the same as having rounded only once.
template <typename To, typename From> To roundedToOdd(From exact) {
  const To nearest = To(exact);
  const LaneOf<To> bits = toLane(nearest);
  if (nearest == exact || nearest != nearest || bits & 1)
    return nearest;
  return fromLane<To>((exact < 0 ? exact < nearest : exact > nearest) ? bits + 1 : bits - 1);
}

/// A GPU's f32 arithmetic gives one NaN, which is positive. That of x86 keeps signs and payloads.
inline float canonical(float value) { return value != value ? bitCast<float>(~0u >> 1) : value; }
inline double canonical(double value) { return value; }

inline u16 nearestBf16(float value) {
  const u32 bits = bitCast<u32>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// From any format to f32, exactly. An f64 stays one.
Slot widened(Decoder &d, Slot value, Type type);
/// From f32. With `isFinite`, what is too large becomes the largest number.
Slot narrowed(Decoder &d, Slot value, Type type, Rounding rounding = Rounding::Nearest,
              bool isFinite = false);

// .ftz, .sat and .relu.
Slot flushed(Decoder &d, Slot value, Type type);
Slot saturated(Decoder &d, Slot widenedValue);
Slot rectified(Decoder &d, Slot widenedValue);

} // namespace emulator
