// Float arithmetic, in every precision.

#include "../driver/settings.h"
#include "../machine/watch.h"
#include "rounding.h"

#include <math.h>

using namespace emulator;

namespace {

/// The modifiers that say how one element is computed.
struct Manner {
  Type element;
  Rounding rounding;
  bool isApproximate, keepsNan, takesMagnitudes, combinesSigns;
};

/// PTX allows an .approx instruction to be about one unit in the last place off, and does not say
/// how. This is off by less, for half of the results that are not exact. So a program that counts
/// on correct rounding fails here as it would on a GPU.
float approximately(double exact) {
  return isnormal(float(exact)) ? roundedToOdd<float>(exact) : canonical(float(exact));
}

template <typename Exact> Slot approximate(Decoder &d, Exact, Slot value) {
  return d.compute([](float a) { return approximately(Exact{}(a)); }, value);
}

Slot approximateDouble(Decoder &d, Slot value, bool isCoarse) {
  // With .ftz, only the upper words of the operand and the result count.
  const auto inverse = [](u64 a, u64 kept, bool takesRoot) {
    const double x = bitCast<double>(a & kept), result = 1 / (takesRoot ? sqrt(x) : x);
    return (isnan(result) ? ~0ul >> 1 : bitCast<u64>(result)) & kept;
  };
  return d.compute(inverse, value, d.constant(isCoarse ? ~0ul << 32 : ~0ul, true),
                   d.constant(d.is("rsqrt")));
}

Slot approximation(Decoder &d, const Slots &x, bool isFull) {
  if (d.is("div")) {
    const auto divide = [](float a, float b, bool isFull) {
      return !isFull && fabsf(b) > 0x1p126f ? a * copysignf(0, b) : approximately(double(a) / b);
    };
    return d.compute(divide, x[0], x[1], d.constant(isFull));
  }
  // clang-format off
  if (d.is("rcp")) return approximate(d, [](double a) { return 1 / a; }, x[0]);
  if (d.is("sqrt")) return approximate(d, [](double a) { return sqrt(a); }, x[0]);
  if (d.is("rsqrt")) return approximate(d, [](double a) { return 1 / sqrt(a); }, x[0]);
  if (d.is("sin")) return approximate(d, [](double a) { return sin(a); }, x[0]);
  if (d.is("cos")) return approximate(d, [](double a) { return cos(a); }, x[0]);
  if (d.is("lg2")) return approximate(d, [](double a) { return log2(a); }, x[0]);
  if (d.is("ex2")) return approximate(d, [](double a) { return exp2(a); }, x[0]);
  if (d.is("tanh")) return approximate(d, [](double a) { return tanh(a); }, x[0]);
  // clang-format on
  d.refuse();
}

/// For a result that is rounded again, to 16 bits.
float multiplyAddToOdd(float a, float b, float c) {
  const double product = double(a) * b, total = product + c;
  const double addend = total - product, lost = (product - (total - addend)) + (c - addend);
  const bool isInexact = lost < 0 || lost > 0;
  const u64 bits = bitCast<u64>(total), step = (lost < 0) == (total < 0) ? 1 : -1;
  return roundedToOdd<float>(bitCast<double>(isInexact && !(bits & 1) ? bits + step : bits));
}

Slot exactly(Decoder &d, const Slots &x, const Manner &manner) {
  if (x.size() == 3 && manner.element.bits == 16)
    return d.compute([](float a, float b, float c) { return multiplyAddToOdd(a, b, c); }, x[0],
                     x[1], x[2]);
  // A sum or a product of 16-bit floats may be rounded twice: f32 has more than twice their digits.
  const Slot result = byPrecision(manner.element.bits == 64, [&]<typename T>(T) {
    // clang-format off
    if (d.is("add")) return d.compute([](T a, T b) { return canonical(a + b); }, x[0], x[1]);
    if (d.is("sub")) return d.compute([](T a, T b) { return canonical(a - b); }, x[0], x[1]);
    if (d.is("mul")) return d.compute([](T a, T b) { return canonical(a * b); }, x[0], x[1]);
    if (d.is("div")) return d.compute([](T a, T b) { return canonical(a / b); }, x[0], x[1]);
    if (d.is("rcp")) return d.compute([](T a) { return canonical(1 / a); }, x[0]);
    if (d.is("sqrt")) return d.compute([](T a) { return canonical(sqrt(a)); }, x[0]);
    if (x.size() == 3) return d.compute([](T a, T b, T c) { return canonical(fma(a, b, c)); }, x[0], x[1], x[2]);
    // clang-format on
    d.refuse();
  });
  roundLast(d, manner.rounding);
  return result;
}

template <typename T> T extremeOf(T a, T b, bool wantsLeast, bool keepsNan) {
  if (isnan(a) || isnan(b))
    return canonical(keepsNan ? a + b : isnan(a) ? b : a);
  const bool isLess = a == b ? signbit(a) : a < b; // -0 is less than +0
  return isLess == wantsLeast ? a : b;
}

Slot extreme(Decoder &d, const Slots &x, const Manner &manner) {
  const auto magnitude = [&](Slot value) {
    return manner.takesMagnitudes ? d.compute([](float a) { return fabsf(a); }, value) : value;
  };
  Slot result = magnitude(x[0]);
  for (u32 position = 1; position < x.size(); ++position)
    result = byPrecision(manner.element.bits == 64, [&]<typename T>(T) {
      return d.compute([](T a, T b, bool least, bool nan) { return extremeOf(a, b, least, nan); },
                       result, magnitude(x[position]), d.constant(d.is("min")),
                       d.constant(manner.keepsNan));
    });
  if (manner.combinesSigns)
    return d.compute([](u32 m, u32 a, u32 b) { return m | ((a ^ b) & 1u << 31); }, result, x[0],
                     x[1]);
  return result;
}

void arithmetic(Decoder &d) {
  const Type type = d.takeType(), element = type.element();
  const bool isFull = d.take("full"), flushes = d.take("ftz");
  const bool saturates = d.take("sat"), rectifies = d.take("relu"),
             isExtreme = d.isAny({"min", "max"});
  const Manner manner = {element,       takeRounding(d), d.take("approx") || isFull,
                         d.take("NaN"), d.take("abs"),   d.take("xorsign")};
  const u32 arity = d.isAny({"fma", "mad"})                              ? 3
                    : d.isAny({"add", "sub", "mul", "div"}) || isExtreme ? 2
                                                                         : 1;
  if (d.operandCount() != 1 + arity && !(isExtreme && d.operandCount() == 4))
    d.refuse();

  if (settings.watches && d.isAny({"mul", "fma", "mad"}))
    d.emit(countMultiplyAdds, {}, {}).constant = type.count;

  std::vector<Slots> sources(type.count);
  const Type leading = d.hasType() ? d.takeType() : type; // in mixed precision, of all but the last
  if (leading.count != type.count)
    d.refuse();
  for (u32 position = 1; position < d.operandCount(); ++position) {
    const Type given = position + 1 < d.operandCount() ? leading : type, each = given.element();
    for (u32 part = 0; const Slot value : unpacked(d, d.source(position, given), given))
      sources[part++].push_back(widened(d, flushes ? flushed(d, value, each) : value, each));
  }
  Slots results;
  for (const Slots &x : sources) {
    Slot result = isExtreme               ? extreme(d, x, manner)
                  : !manner.isApproximate ? exactly(d, x, manner)
                  : element.bits == 64    ? approximateDouble(d, x[0], flushes)
                                          : approximation(d, x, isFull);
    result = saturates ? saturated(d, result) : rectifies ? rectified(d, result) : result;
    result = narrowed(d, result, element);
    results.push_back(flushes ? flushed(d, result, element) : result);
  }
  d.assign(0, type, packed(d, results, type.bits));
}

/// abs, neg and copysign.
void changeSign(Decoder &d) {
  const Type type = d.takeType();
  Slot value = d.source(d.is("copysign") ? 2 : 1, type);
  if (d.take("ftz")) {
    Slots parts = unpacked(d, value, type);
    for (Slot &part : parts)
      part = flushed(d, part, type.element());
    value = packed(d, parts, type.bits);
  }
  const Slot signs = d.constant(1ul << (type.bits - 1) | 1ul << (type.width() - 1), type.isWide());
  d.assign(0, type, byWidth(type.isWide(), [&]<typename T>(T) {
             if (d.is("neg"))
               return d.compute([](T a, T signs) { return a ^ signs; }, value, signs);
             const Slot given = d.is("abs") ? d.constant(0, type.isWide()) : d.source(1, type);
             return d.compute([](T a, T b, T signs) { return (a & ~signs) | (b & signs); }, value,
                              given, signs);
           }));
}

void testClass(Decoder &d) {
  enum { Infinite = 1, Nan = 2, Normal = 4, Subnormal = 8 }; // zero counts as normal
  constexpr u32 classes[] = {Normal | Subnormal, Infinite, ~u32(Nan), Nan, Normal, Subnormal};
  const u32 wanted =
      classes[d.require({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  const Type type = d.takeType();
  d.assign(0, types::pred, byPrecision(type.isWide(), [&]<typename T>(T) {
             const auto test = [](T a, u32 wanted) {
               return bool(wanted & (isinf(a)            ? Infinite
                                     : isnan(a)          ? Nan
                                     : isnormal(a) || !a ? Normal
                                                         : Subnormal));
             };
             return d.compute(test, d.source(1, type), d.constant(wanted));
           }));
}

} // namespace

bool emulator::decodeFloat(Decoder &d) {
  if (!d.hasFloatType())
    return false;
  if (d.isAny({"add", "sub", "mul", "fma", "mad", "div", "min", "max", "rcp", "sqrt", "rsqrt",
               "sin", "cos", "lg2", "ex2", "tanh"}))
    arithmetic(d);
  else if (d.isAny({"abs", "neg", "copysign"}))
    changeSign(d);
  else if (d.is("testp"))
    testClass(d);
  else
    return false;
  return true;
}
