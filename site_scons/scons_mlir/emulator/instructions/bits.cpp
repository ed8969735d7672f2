// Logic, shifts, and fields of bits and bytes.

#include "instructions.h"

#include <algorithm>
#include <bit>

using namespace emulator;
using types::b32;

namespace {

template <typename T> constexpr u32 widthOf = 8 * sizeof(T);

Slot logic(Decoder &d, Type type) {
  const Slot one = d.source(1, type);
  if (d.is("cnot"))
    return byWidth(type.isWide(), [&]<typename T>(T) {
      return d.compute([](T a) { return T(!a); }, extended(d, one, type));
    });
  const Slot other =
      d.is("not") ? d.constant(type == types::pred ? 1 : ~0ul, type.isWide()) : d.source(2, type);
  return d.keepingAddress(0b11, byWidth(type.isWide(), [&]<typename T>(T) {
                            return d.is("and")
                                       ? d.compute([](T a, T b) { return a & b; }, one, other)
                                   : d.is("or")
                                       ? d.compute([](T a, T b) { return a | b; }, one, other)
                                       : d.compute([](T a, T b) { return a ^ b; }, one, other);
                          }));
}

Slot logicByTable(Decoder &d, Type type) {
  const auto lookUp = [](u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (u32 row = 0; row < 8; ++row)
      result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  };
  return d.compute(lookUp, d.source(1, type), d.source(2, type), d.source(3, type),
                   d.source(4, b32));
}

Slot shift(Decoder &d, Type type) {
  const Slot value = d.source(1, type), amount = d.source(2, b32);
  if (d.is("shl"))
    return byWidth(type.isWide(), [&]<typename T>(T) {
      return d.compute([](T a, u32 n) { return n < widthOf<T> ? a << n : 0; }, value, amount);
    });
  return byIntegerType(type, [&]<typename T>(T) {
    const auto right = [](T a, u32 n) { return n < widthOf<T> ? a >> n : T(a < 0 ? -1 : 0); };
    return d.compute(right, extended(d, value, type), amount);
  });
}

/// An operand that counts bits, as .clamp or .wrap takes it.
Slot bitCount(Decoder &d, u32 position, bool wraps) {
  const Slot given = d.source(position, b32);
  return wraps ? d.compute([](u32 n) { return n % 32; }, given)
               : d.compute([](u32 n) { return n < 32 ? n : 32; }, given);
}

Slot funnelShift(Decoder &d, Type type) {
  const Slot low = d.source(1, type), high = d.source(2, type);
  const Slot amount = bitCount(d, 3, d.require({"clamp", "wrap"}));
  if (d.require({"l", "r"}))
    return d.compute([](u32 a, u32 b, u32 n) { return u32((u64(b) << 32 | a) >> n); }, low, high,
                     amount);
  return d.compute([](u32 a, u32 b, u32 n) { return u32((u64(b) << 32 | a) << n >> 32); }, low,
                   high, amount);
}

Slot count(Decoder &d, Type type) {
  const Slot value = d.source(1, type);
  if (d.is("bfind"))
    return byIntegerType(type, [&]<typename T>(T) {
      const auto find = [](T a, bool wantsShift) {
        const u32 zeros = std::countl_zero(LaneOf<T>(a < 0 ? ~a : a));
        return zeros == widthOf<T> ? ~0u : wantsShift ? zeros : widthOf<T> - 1 - zeros;
      };
      return d.compute(find, value, d.constant(d.take("shiftamt")));
    });
  return byWidth(type.isWide(), [&]<typename T>(T) {
    return d.is("popc") ? d.compute([](T a) { return std::popcount(a); }, value)
                        : d.compute([](T a) { return std::countl_zero(a); }, value);
  });
}

Slot findSetBit(Decoder &d, Type type) {
  const auto find = [](u32 mask, u32 base, i32 count) {
    const i32 step = count > 0 ? 1 : -1;
    for (u32 bit = base; bit < 32; bit += step)
      if (!count || (mask >> bit & 1 && !(count -= step)))
        return mask >> bit & 1 ? bit : ~0u;
    return ~0u;
  };
  return d.compute(find, d.source(1, type), d.source(2, type), d.source(3, type));
}

Slot reverse(Decoder &d, Type type) {
  return byWidth(type.isWide(), [&]<typename T>(T) {
    return d.compute([](T a) { return T(__builtin_bitreverse64(a) >> (64 - widthOf<T>)); },
                     d.source(1, type));
  });
}

template <typename T> T extractField(T a, u32 start, u32 length) {
  const u64 field = start < widthOf<T> ? a >> start : a < 0 ? -1 : 0;
  if (!length || length >= widthOf<T>)
    return length ? field : 0;
  const bool isNegative = std::is_signed_v<T> && field >> (length - 1) & 1;
  return isNegative ? field | ~lowBits(length) : field & lowBits(length);
}

Slot extract(Decoder &d, Type type) {
  const Slot value = d.source(1, type);
  const bool isExtension = d.is("szext");
  const Slot start = isExtension ? d.constant(0) : d.source(2, b32);
  const Slot length = isExtension ? bitCount(d, 2, d.require({"clamp", "wrap"})) : d.source(3, b32);
  return byIntegerType(type, [&]<typename T>(T) {
    return d.compute([](T a, u8 from, u8 n) { return extractField(a, from, n); }, value, start,
                     length);
  });
}

Slot insert(Decoder &d, Type type) {
  return byWidth(type.isWide(), [&]<typename T>(T) {
    const auto place = [](T field, T whole, u8 start, u8 length) {
      const T mask = start < widthOf<T> ? lowBits(length) << start : 0;
      return T((whole & ~mask) | (field << start % widthOf<T> & mask));
    };
    return d.compute(place, d.source(1, type), d.source(2, type), d.source(3, b32),
                     d.source(4, b32));
  });
}

Slot mask(Decoder &d, Type) {
  const bool wraps = d.require({"clamp", "wrap"});
  return d.compute([](u32 start, u32 length) { return u32(lowBits(length) << start); },
                   bitCount(d, 1, wraps), bitCount(d, 2, wraps));
}

Slot permute(Decoder &d, Type type) {
  // For each mode, the four selectors that it chooses among, the first in the lowest bits.
  constexpr u64 selectors[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                               0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  Slot selector = d.source(3, b32);
  if (const int mode = d.choose({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0)
    selector = d.compute([](u64 all, u32 c) { return u32(all >> c % 4 * 16); },
                         d.constant(selectors[mode], true), selector);
  const auto pick = [](u32 a, u32 b, u32 c) {
    u32 result = 0;
    for (u32 place = 0; place < 4; ++place, c >>= 4) {
      const u32 byte = (c & 4 ? b : a) >> (c & 3) * 8 & 0xff;
      result |= (c & 8 ? (byte >> 7) * 0xff : byte) << place * 8;
    }
    return result;
  };
  return d.compute(pick, d.source(1, type), d.source(2, type), selector);
}

} // namespace

bool emulator::decodeBits(Decoder &d) {
  const auto operation = d.isAny({"and", "or", "xor", "not", "cnot"}) ? logic
                         : d.isAny({"shl", "shr"})                    ? shift
                         : d.isAny({"popc", "clz", "bfind"})          ? count
                         : d.isAny({"bfe", "szext"})                  ? extract
                         : d.is("bfi")                                ? insert
                         : d.is("bmsk")                               ? mask
                         : d.is("brev")                               ? reverse
                         : d.is("fns")                                ? findSetBit
                         : d.is("lop3")                               ? logicByTable
                         : d.is("prmt")                               ? permute
                         : d.is("shf")                                ? funnelShift
                                                                      : nullptr;
  if (!operation)
    return false;
  const Type type = d.takeType();
  d.assign(0, operation == count ? b32 : type, operation(d, type));
  return true;
}
