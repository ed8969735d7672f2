#include "rounding.h"

#include <math.h>
#include <xmmintrin.h>

using namespace emulator;

namespace {

struct Format {
  u32 exponentBits, mantissaBits;
};

Format formatOf(Type type) {
  switch (type.kind) {
  case Type::E4m3:
    return {4, 3};
  case Type::E5m2:
    return {5, 2};
  case Type::BFloat:
    return {8, 7};
  case Type::Tf32:
    return {8, 10};
  default:
    return type.bits == 16 ? Format{5, 10} : type.bits == 32 ? Format{8, 23} : Format{11, 52};
  }
}

u32 encode(float value, Format format, Rounding rounding, bool isFinite) {
  const auto [exponentBits, mantissaBits] = format;
  const u32 nan = lowBits(exponentBits + mantissaBits), sign = signbit(value) ? nan + 1 : 0;
  const u32 infinity =
      exponentBits == 4 ? nan : lowBits(exponentBits) << mantissaBits; // e4m3 has none
  if (isnan(value))
    return nan;
  if (isinf(value))
    return sign | (infinity - isFinite);
  const int least = 2 - (1 << (exponentBits - 1)), exponent = std::max(ilogbf(value), least);
  const double steps = ldexp(fabs(value), int(mantissaBits) - exponent);
  const bool truncates =
      rounding == Rounding::TowardZero || rounding == (sign ? Rounding::Up : Rounding::Down);
  const double whole = rounding == Rounding::Nearest       ? rint(steps)
                       : rounding == Rounding::NearestAway ? round(steps)
                       : truncates                         ? floor(steps)
                                                           : ceil(steps);
  const u32 code = ((exponent - least) << mantissaBits) + u32(whole); // the leading 1 carries over
  return sign | std::min(code, infinity - (isFinite || truncates));
}

float fromHalf(u16 bits) { return bitCast<_Float16>(bits); }

float fromE4m3(u8 bits) {
  // As an f16 with these bits, it is 2^8 too small.
  return (bits & 0x7f) == 0x7f ? NAN : fromHalf((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

void runRounding(Warp &warp, const Instruction &instruction, u32 lanes) {
  _MM_SET_ROUNDING_MODE(instruction.constant);
  (*static_cast<const Handler *>(instruction.details.get()))(warp, instruction, lanes);
  _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);
}

} // namespace

void emulator::roundLast(Decoder &d, Rounding rounding) {
  if (rounding == Rounding::Nearest)
    return;
  if (rounding == Rounding::NearestAway)
    d.refuse();
  Instruction &last = d.last();
  last.details = std::make_shared<Handler>(std::exchange(last.run, runRounding));
  last.constant = rounding == Rounding::TowardZero ? _MM_ROUND_TOWARD_ZERO
                  : rounding == Rounding::Down     ? _MM_ROUND_DOWN
                                                   : _MM_ROUND_UP;
}

Slot emulator::widened(Decoder &d, Slot value, Type type) {
  switch (type.kind) {
  case Type::E4m3:
    return d.compute([](u8 a) { return fromE4m3(a); }, value);
  case Type::E5m2:
    return d.compute([](u8 a) { return fromHalf(a << 8); }, value);
  case Type::BFloat:
    return d.compute([](u32 a) { return a << 16; }, value);
  case Type::Tf32:
    return d.compute([](u32 a) { return a & ~0x1fffu; }, value);
  default:
    return type.bits == 16 ? d.compute([](u16 a) { return fromHalf(a); }, value) : value;
  }
}

Slot emulator::narrowed(Decoder &d, Slot value, Type type, Rounding rounding, bool isFinite) {
  type = type.element();
  if (type == types::f32 || type == types::f64)
    return value;
  // The usual ones, without a loop over the lanes.
  if (!isFinite && type == types::f16 && rounding == Rounding::Nearest)
    return d.compute([](float a) { return bitCast<u16>(_Float16(a)); }, value);
  if (!isFinite && type == types::bf16 && rounding == Rounding::Nearest)
    return d.compute([](float a) { return nearestBf16(a); }, value);
  if (!isFinite && type == types::tf32 && rounding == Rounding::NearestAway)
    return d.compute(
        [](u32 a) { return (isnan(bitCast<float>(a)) ? ~0u >> 1 : a + 0x1000) & ~0x1fffu; }, value);

  const auto convert = [](float a, u32 exponent, u32 mantissa, u32 rounding, bool isFinite) {
    const u32 code = encode(a, {exponent, mantissa}, Rounding(rounding), isFinite);
    return exponent + mantissa > 15 ? code << (23 - mantissa) : code; // a tf32 lies as an f32 does
  };
  const Format format = formatOf(type);
  return d.compute(convert, value, d.constant(format.exponentBits), d.constant(format.mantissaBits),
                   d.constant(u32(rounding)), d.constant(isFinite));
}

Slot emulator::flushed(Decoder &d, Slot value, Type type) {
  const auto [exponentBits, mantissaBits] = formatOf(type);
  const bool isWide = type.bits == 64;
  return byWidth(isWide, [&]<typename T>(T) {
    return d.compute([](T a, T exponent, T sign) { return a & exponent ? a : a & sign; }, value,
                     d.constant(lowBits(exponentBits) << mantissaBits, isWide),
                     d.constant(1ul << (type.bits - 1), isWide));
  });
}

Slot emulator::saturated(Decoder &d, Slot value) {
  return byPrecision(d.isWide(value), [&]<typename T>(T) {
    return d.compute([](T a) { return a > 1 ? 1 : a > 0 ? a : 0; }, value);
  });
}

Slot emulator::rectified(Decoder &d, Slot value) {
  return d.compute([](float a) { return a <= 0 ? 0 : canonical(a); }, value);
}
