// Numbers, sizes and sets of lanes, for all parts of the emulator.
#pragma once

namespace emulator {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long;

constexpr u32 warpSize = 32;
constexpr u32 allLanes = ~0u;
/// Memory and lanes that hold nothing yet are all ones: NaN in every float type.
constexpr u32 poison = ~0u;

constexpr u64 roundUp(u64 size, u64 unit) { return (size + unit - 1) / unit * unit; }
constexpr u64 lowBits(u32 count) { return count < 64 ? (1ul << count) - 1 : ~0ul; }

template <typename To, typename From> constexpr To bitCast(From value) {
  return __builtin_bit_cast(To, value);
}

struct Dim3 {
  u32 x, y, z;
  u64 count() const { return u64(x) * y * z; }
  /// The index of this number, where x counts first.
  Dim3 indexOf(u64 number) const {
    return {u32(number % x), u32(number / x % y), u32(number / x / y)};
  }
};

struct Range {
  u64 start, size;
  bool contains(u64 address) const { return address - start < size; }
  bool contains(u64 address, u64 bytes) const {
    return bytes <= size && address - start <= size - bytes;
  }
  u64 end() const { return start + size; }
};

inline u32 firstOf(u32 mask) { return __builtin_ctz(mask); }

/// For a loop over the numbers of a mask's bits: lanes, or warps.
struct Each {
  u32 mask;
  Each begin() const { return *this; }
  Each end() const { return {0}; }
  u32 operator*() const { return firstOf(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Each &) const = default;
};

} // namespace emulator
