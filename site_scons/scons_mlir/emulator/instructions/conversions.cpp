// cvt and cvt.pack.

#include "rounding.h"

#include <algorithm>
#include <math.h>

using namespace emulator;

namespace {

struct Conversion {
  Type to, from;
  Rounding rounding;
  int toWhole; ///< The rounding to an integer, in the order of `Rounding`, or -1.
  bool flushes, saturates, rectifies, isFinite;
};

i64 leastOf(Type type) { return type.isSigned() ? ~lowBits(type.bits - 1) : 0; }
u64 greatestOf(Type type) { return lowBits(type.bits - type.isSigned()); }

Slot clamped(Decoder &d, Slot value, Type to, Type from) {
  const auto clamp = [](u64 a, bool isSigned, i64 least, u64 greatest) {
    return isSigned && i64(a) < 0 ? u64(std::max(i64(a), least)) : std::min(a, greatest);
  };
  return d.compute(clamp, extended(d, value, from, true), d.constant(from.isSigned()),
                   d.constant(leastOf(to), true), d.constant(greatestOf(to), true));
}

Slot integerToInteger(Decoder &d, Slot value, const Conversion &c) {
  if (c.saturates)
    value = clamped(d, value, c.to, c.from);
  else if (c.to.bits > c.from.bits)
    value = extended(d, value, c.from, c.to.isWide());
  return resized(d, value, c.to.isWide());
}

/// A long double holds every integer and every f64.
template <typename T> T roundedFrom(long double exact, Rounding rounding) {
  const T nearest = T(exact);
  if (rounding == Rounding::TowardZero)
    rounding = exact < 0 ? Rounding::Up : Rounding::Down;
  if (rounding == Rounding::Down ? nearest > exact : nearest < exact)
    return nextafter(nearest, rounding == Rounding::Down ? -T(INFINITY) : T(INFINITY));
  return nearest;
}

/// To f32 or f64. For a narrower format, to an f32 that can be rounded again.
Slot integerToFloat(Decoder &d, Slot value, const Conversion &c) {
  value = extended(d, value, c.from);
  if (c.rounding == Rounding::Nearest && c.to.bits >= 32)
    return byIntegerType(c.from, [&]<typename From>(From) {
      return byPrecision(c.to.isWide(), [&]<typename To>(To) {
        return d.compute([](From a) { return To(a); }, value);
      });
    });
  return byPrecision(c.to.isWide(), [&]<typename To>(To) {
    const auto convert = [](u64 a, bool isSigned, u32 rounding, bool isNarrow) {
      const long double exact = isSigned ? (long double)i64(a) : (long double)a;
      return isNarrow ? roundedToOdd<To>(exact) : roundedFrom<To>(exact, Rounding(rounding));
    };
    return d.compute(
        convert, extended(d, value, {c.from.kind, u8(d.isWide(value) ? 64 : 32)}, true),
        d.constant(c.from.isSigned()), d.constant(u32(c.rounding)), d.constant(c.to.bits < 32));
  });
}

Slot whole(Decoder &d, Slot value, Rounding rounding) {
  return byPrecision(d.isWide(value), [&]<typename T>(T) {
    return rounding == Rounding::Nearest      ? d.compute([](T a) { return rint(a); }, value)
           : rounding == Rounding::TowardZero ? d.compute([](T a) { return trunc(a); }, value)
           : rounding == Rounding::Down       ? d.compute([](T a) { return floor(a); }, value)
                                              : d.compute([](T a) { return ceil(a); }, value);
  });
}

Slot asDouble(Decoder &d, Slot value) {
  return d.isWide(value) ? value : d.compute([](float a) { return double(a); }, value);
}

Slot floatToInteger(Decoder &d, Slot value, const Conversion &c) {
  const auto convert = [](double a, i64 least, u64 greatest, u64 ofNan) {
    return isnan(a)                ? ofNan
           : a <= double(least)    ? u64(least)
           : a >= double(greatest) ? greatest
           : a < 0                 ? u64(i64(a))
                                   : u64(a);
  };
  const u64 ofNan = c.from.isWide() || c.to.isWide() ? 1ul << (c.to.bits - 1) : 0;
  value = d.compute(convert, asDouble(d, value), d.constant(leastOf(c.to), true),
                    d.constant(greatestOf(c.to), true), d.constant(ofNan, true));
  return resized(d, value, c.to.isWide());
}

Slot floatToFloat(Decoder &d, Slot value, const Conversion &c) {
  if (c.to.isWide())
    return asDouble(d, value);
  if (!c.from.isWide())
    return value;
  if (c.to != types::f32)
    return d.compute([](double a) { return roundedToOdd<float>(a); }, value);
  value = d.compute([](double a) { return float(a); }, value);
  roundLast(d, c.rounding);
  return value;
}

Slot convertElement(Decoder &d, Slot value, const Conversion &c) {
  if (!c.from.isFloat() && !c.to.isFloat())
    return integerToInteger(d, value, c);
  if (c.from.isFloat()) {
    value =
        widened(d, c.flushes && c.from == types::f32 ? flushed(d, value, c.from) : value, c.from);
    value = c.toWhole < 0 ? value : whole(d, value, Rounding(c.toWhole));
  }
  if (!c.to.isFloat())
    return floatToInteger(d, value, c);
  value = (c.from.isFloat() ? floatToFloat : integerToFloat)(d, value, c);
  value = c.saturates ? saturated(d, value) : c.rectifies ? rectified(d, value) : value;
  value = narrowed(d, value, c.to, c.rounding, c.isFinite);
  return c.flushes && c.to == types::f32 ? flushed(d, value, c.to) : value;
}

void convert(Decoder &d) {
  const Type to = d.takeType(), from = d.takeType();
  const Conversion conversion = {
      to.element(),  from.element(), takeRounding(d), d.choose({"rni", "rzi", "rmi", "rpi"}),
      d.take("ftz"), d.take("sat"),  d.take("relu"),  d.take("satfinite")};
  Slots parts = to.count > from.count ? Slots{d.source(2, from), d.source(1, from)}
                                      : unpacked(d, d.source(1, from), from);
  for (Slot &part : parts)
    part = convertElement(d, part, conversion);
  d.assign(0, to, packed(d, parts, to.bits));
}

void convertAndPack(Decoder &d) {
  d.require({"sat"});
  const Type to = d.takeType(), from = d.takeType();
  Slots parts;
  for (const u32 position : {2, 1})
    parts.push_back(resized(d, clamped(d, d.source(position, from), to, from), false));
  Slot result = packed(d, parts, to.bits);
  if (to.bits < 16)
    result = packed(d, {result, d.source(3, d.takeType())}, 2 * to.bits);
  d.assign(0, types::b32, result);
}

} // namespace

bool emulator::decodeConversion(Decoder &d) {
  if (d.is("cvt"))
    d.take("pack") ? convertAndPack(d) : convert(d);
  return d.is("cvt");
}
