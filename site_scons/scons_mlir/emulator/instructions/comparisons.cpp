// setp, set, selp and slct.

#include "rounding.h"

using namespace emulator;
using types::pred;

namespace {

enum Relation { Equal, Unequal, Less, LessOrEqual, Greater, GreaterOrEqual, Ordered };

/// An unordered comparison is the negation of the opposite ordered one.
struct Comparison {
  Relation relation;
  bool isNegated = false;
};

Comparison takeComparison(Decoder &d) {
  constexpr Comparison comparisons[] = {{Equal},
                                        {Unequal},
                                        {Less},
                                        {LessOrEqual},
                                        {Greater},
                                        {GreaterOrEqual},
                                        {Less},
                                        {LessOrEqual},
                                        {Greater},
                                        {GreaterOrEqual},
                                        {Unequal, true},
                                        {Equal, true},
                                        {GreaterOrEqual, true},
                                        {Greater, true},
                                        {LessOrEqual, true},
                                        {Less, true},
                                        {Ordered},
                                        {Ordered, true}};
  return comparisons[d.require({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ",
                                "neu", "ltu", "leu", "gtu", "geu", "num", "nan"})];
}

Slot compare(Decoder &d, Comparison comparison, Type type, Slot one, Slot other) {
  if (comparison.relation == Greater || comparison.relation == GreaterOrEqual)
    std::swap(one, other);
  const auto relate = [&]<typename T>(T) {
    switch (comparison.relation) {
    case Equal:
      return d.compute([](T a, T b) { return a == b; }, one, other);
    case Unequal:
      return d.compute([](T a, T b) { return a < b || a > b; }, one, other);
    case Less:
    case Greater:
      return d.compute([](T a, T b) { return a < b; }, one, other);
    case Ordered:
      if constexpr (std::is_floating_point_v<T>)
        return d.compute([](T a, T b) { return !__builtin_isunordered(a, b); }, one, other);
      d.refuse();
    default:
      return d.compute([](T a, T b) { return a <= b; }, one, other);
    }
  };
  const Slot result =
      type.isFloat() ? byPrecision(type.isWide(), relate) : byIntegerType(type, relate);
  return comparison.isNegated ? negation(d, result) : result;
}

/// A truth for each element of the type. With `wantsOpposite`, a lone one is followed by that.
Slots truths(Decoder &d, Type type, bool wantsOpposite) {
  const Comparison comparison = takeComparison(d);
  const Type element = type.element();
  const bool flushes = d.take("ftz");
  const auto prepared = [&](Slot value) {
    if (!type.isFloat())
      return extended(d, value, element);
    return widened(d, flushes ? flushed(d, value, element) : value, element);
  };
  Slots results = unpacked(d, d.source(1, type), type);
  const Slots others = unpacked(d, d.source(2, type), type);
  for (u32 part = 0; part < type.count; ++part)
    results[part] =
        compare(d, comparison, element, prepared(results[part]), prepared(others[part]));
  if (wantsOpposite && type.count == 1)
    results.push_back(negation(d, results[0]));
  if (const int operation = d.choose({"and", "or", "xor"}); operation >= 0)
    for (Slot &result : results)
      result = d.compute(
          [](u32 a, u32 b, u32 how) { return how == 0   ? a & b
                                             : how == 1 ? a | b
                                                        : a ^ b; }, result,
          d.source(3, pred), d.constant(operation));
  return results;
}

void setPredicates(Decoder &d) {
  const std::vector<ptx::Operand> destinations = d.itemsOf(0);
  const Slots results = truths(d, d.takeType(), destinations.size() > 1);
  if (destinations.size() > results.size())
    d.refuse();
  for (u32 position = 0; position < destinations.size(); ++position)
    d.assign(destinations[position], pred, results[position]);
}

void setNumber(Decoder &d) {
  const Type to = d.takeType(), from = d.takeType();
  const u32 one = to.kind == Type::BFloat ? 0x3f80 : to.bits == 16 ? 0x3c00 : bitCast<u32>(1.0f);
  Slots results = truths(d, from, false);
  for (Slot &result : results)
    result = selection(d, result, d.constant(to.isFloat() ? one : ~0u), d.constant(0));
  d.assign(0, to, packed(d, results, 16));
}

void selectValue(Decoder &d) {
  const Type type = d.takeType();
  Slot choice;
  if (d.is("selp")) {
    choice = d.source(3, pred);
  } else {
    const Type tested = d.takeType();
    const Slot value =
        d.take("ftz") ? flushed(d, d.source(3, tested), tested) : d.source(3, tested);
    choice = compare(d, {GreaterOrEqual}, tested, value, d.constant(0));
  }
  d.assign(0, type, selection(d, choice, d.source(1, type), d.source(2, type)));
}

} // namespace

bool emulator::decodeComparison(Decoder &d) {
  const auto decoder = d.is("setp")                ? setPredicates
                       : d.is("set")               ? setNumber
                       : d.isAny({"selp", "slct"}) ? selectValue
                                                   : nullptr;
  if (decoder)
    decoder(d);
  return decoder;
}
