// Integer arithmetic, with and without a carry.

#include "../machine/faults.h"
#include "instructions.h"

#include <algorithm>

using namespace emulator;

namespace {

enum Half { Low, High, Wide };

template <typename T>
using Doubled =
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, i64, u64>,
                       std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>>;

Slot extendedSource(Decoder &d, u32 position, Type type) {
  return extended(d, d.source(position, type), type);
}

i32 saturate(i64 value) { return std::clamp<i64>(value, -(1l << 31), (1l << 31) - 1); }

Slot difference(Decoder &d, Slot one, Slot other) {
  return d.keepingAddress(1, byWidth(d.isWide(one), [&]<typename T>(T) {
                            return d.compute([](T a, T b) { return a - b; }, one, other);
                          }));
}

/// With the carry that comes in if the opcode ends in c, and the one that goes out with .cc.
Slot withCarry(Decoder &d, Slot one, Slot other, bool subtracts, bool takesCarry) {
  const Slot carry = takesCarry ? d.function.carry : d.constant(0);
  if (d.take("cc"))
    d.assign(d.function.carry, byWidth(d.isWide(one), [&]<typename T>(T) {
               const auto borrows = [](T a, T b, bool in) { return in ? a <= b : a < b; };
               const auto carries = [](T a, T b, bool in) { return in ? a >= T(~b) : a > T(~b); };
               return subtracts ? d.compute(borrows, one, other, carry)
                                : d.compute(carries, one, other, carry);
             }));
  const auto combine = subtracts ? difference : sum;
  const Slot result = combine(d, one, other);
  return takesCarry ? combine(d, result, resized(d, carry, d.isWide(one))) : result;
}

Slot addOrSubtract(Decoder &d, Type type, bool subtracts, bool takesCarry) {
  const Slot one = d.source(1, type), other = d.source(2, type);
  if (d.take("sat"))
    return subtracts ? d.compute([](i32 a, i32 b) { return saturate(i64(a) - b); }, one, other)
                     : d.compute([](i32 a, i32 b) { return saturate(i64(a) + b); }, one, other);
  Slots parts = unpacked(d, one, type);
  const Slots others = unpacked(d, other, type);
  for (u32 part = 0; part < type.count; ++part)
    parts[part] = withCarry(d, parts[part], others[part], subtracts, takesCarry);
  return packed(d, parts, type.bits);
}

Slot product(Decoder &d, Type type, Half half) {
  const bool needsSigns = half != Low;
  const Slot one = needsSigns ? extendedSource(d, 1, type) : d.source(1, type);
  const Slot other = needsSigns ? extendedSource(d, 2, type) : d.source(2, type);
  if (half == High && type.bits == 16)
    return d.compute([](u32 a, u32 b) { return a * b >> 16; }, one, other);
  if (half == Low || type.bits == 16)
    return byWidth(type.isWide(), [&]<typename T>(T) {
      return d.compute([](T a, T b) { return a * b; }, one, other);
    });
  if (half == Wide)
    return type.isSigned() ? d.compute([](i32 a, i32 b) { return i64(a) * b; }, one, other)
                           : d.compute([](u32 a, u32 b) { return u64(a) * b; }, one, other);
  return byIntegerType(type, [&]<typename T>(T) {
    return d.compute([](T a, T b) { return T(Doubled<T>(a) * b >> 8 * sizeof a); }, one, other);
  });
}

Slot product24(Decoder &d, Type type, Half half) {
  const auto multiply = [](u32 a, u32 b, bool isSigned, u32 shift) {
    const auto low24 = [&](u32 x) { return isSigned ? i64(i32(x << 8) >> 8) : i64(x & 0xffffff); };
    return u32(low24(a) * low24(b) >> shift);
  };
  return d.compute(multiply, d.source(1, type), d.source(2, type), d.constant(type.isSigned()),
                   d.constant(half == High ? 16 : 0));
}

void multiply(Decoder &d) {
  const Half half = Half(d.require({"lo", "hi", "wide"}));
  const Type type = d.takeType();
  const Type resultType = {type.kind, u8(type.bits * (half == Wide ? 2 : 1))};
  Slot result = (d.is("mul24") || d.is("mad24") ? product24 : product)(d, type, half);
  if (!d.is("mul") && !d.is("mul24")) {
    const Slot addend = d.source(3, resultType);
    result = d.take("sat")
                 ? d.compute([](i32 a, i32 b) { return saturate(i64(a) + b); }, result, addend)
                 : withCarry(d, result, addend, false, d.is("madc"));
  }
  d.assign(0, resultType, result);
}

template <typename T> void divide(Warp &warp, const Instruction &instruction, u32 lanes) {
  T *result = warp.lanesOf<T>(instruction.operands[0]);
  const T *dividends = warp.lanesOf<T>(instruction.source(0));
  const T *divisors = warp.lanesOf<T>(instruction.source(1));
  const bool wantsRemainder = instruction.constant;
  for (const u32 lane : Each{lanes}) {
    const T a = dividends[lane], b = divisors[lane];
    if (!b)
      raiseFault(warp, lane, CUDA_ERROR_LAUNCH_FAILED, "an integer division by zero");
    if (std::is_signed_v<T> && b == T(-1)) // the least number wraps around
      result[lane] = wantsRemainder ? 0 : -LaneOf<T>(a);
    else
      result[lane] = wantsRemainder ? a % b : a / b;
  }
}

Slot quotient(Decoder &d, Type type) {
  const Slots sources = {extendedSource(d, 1, type), extendedSource(d, 2, type)};
  return byIntegerType(type, [&]<typename T>(T) {
    const Slot result = d.temporary(type.isWide());
    d.emit(divide<T>, {result}, sources).constant = d.is("rem");
    return result;
  });
}

Slot extreme(Decoder &d, Type type) {
  const bool isRectified = d.take("relu");
  Slots parts = unpacked(d, d.source(1, type), type);
  const Slots others = unpacked(d, d.source(2, type), type);
  for (u32 part = 0; part < type.count; ++part) {
    const Slot one = extended(d, parts[part], type.element());
    const Slot other = extended(d, others[part], type.element());
    parts[part] = d.keepingAddress(
        0b11, byIntegerType(type, [&]<typename T>(T) {
          return d.is("min") ? d.compute([](T a, T b) { return a < b ? a : b; }, one, other)
                             : d.compute([](T a, T b) { return a > b ? a : b; }, one, other);
        }));
    if (isRectified)
      parts[part] = d.compute([](i32 a) { return a > 0 ? a : 0; }, parts[part]);
  }
  return packed(d, parts, type.bits);
}

Slot distance(Decoder &d, Type type, Slot one, Slot other) {
  return byIntegerType(type, [&]<typename T>(T) {
    using U = LaneOf<T>;
    return d.compute([](T a, T b) { return a < b ? U(b) - U(a) : U(a) - U(b); }, one, other);
  });
}

/// dp4a, and dp2a, whose first factors have 16 bits.
Slot dotProduct(Decoder &d) {
  const u32 count = d.is("dp4a") ? 4 : 2, first = count == 2 ? 2 * d.require({"lo", "hi"}) : 0;
  const Type::Kind aKind = d.takeType().kind, bKind = d.takeType().kind;
  const auto dot = [](u32 a, u32 b, u32 c, u32 aIsSigned, u32 bIsSigned) {
    for (u32 shift = 0; shift < 32; shift += 8) {
      const i32 x = aIsSigned ? i8(a >> shift) : u8(a >> shift);
      c += x * (bIsSigned ? i8(b >> shift) : u8(b >> shift));
    }
    return c;
  };
  const Slot a = d.source(1, types::b32), b = d.source(2, types::b32);
  Slot total = d.source(3, types::b32);
  if (count == 4)
    return d.compute(dot, a, b, total, d.constant(aKind == Type::Signed),
                     d.constant(bKind == Type::Signed));
  const Slots halves = unpacked(d, a, 32, 2), bytes = unpacked(d, b, 32, 4);
  for (u32 part = 0; part < count; ++part)
    total = d.compute([](u32 x, u32 y, u32 c) { return x * y + c; },
                      extended(d, halves[part], {aKind, 16}),
                      extended(d, bytes[first + part], {bKind, 8}), total);
  return total;
}

Slot arithmetic(Decoder &d, Type type) {
  if (d.is("add") || d.is("addc") || d.is("sub") || d.is("subc"))
    return addOrSubtract(d, type, d.is("sub") || d.is("subc"), d.is("addc") || d.is("subc"));
  if (d.is("min") || d.is("max"))
    return extreme(d, type);
  if (type.count > 1)
    d.refuse();
  if (d.is("div") || d.is("rem"))
    return quotient(d, type);
  const Slot zero = d.constant(0, type.isWide());
  if (d.is("neg"))
    return difference(d, zero, d.source(1, type));
  if (d.is("abs"))
    return distance(d, type, extendedSource(d, 1, type), zero);
  const Slot apart = distance(d, type, extendedSource(d, 1, type), extendedSource(d, 2, type));
  return sum(d, apart, d.source(3, type));
}

} // namespace

bool emulator::decodeInteger(Decoder &d) {
  if (d.isAny({"mul", "mad", "madc", "mul24", "mad24"})) {
    multiply(d);
  } else if (d.isAny({"dp4a", "dp2a"})) {
    d.assign(0, types::b32, dotProduct(d));
  } else if (d.isAny(
                 {"add", "addc", "sub", "subc", "min", "max", "div", "rem", "neg", "abs", "sad"})) {
    const Type type = d.takeType();
    d.assign(0, type, arithmetic(d, type));
  } else {
    return false;
  }
  return true;
}
