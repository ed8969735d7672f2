// The types and functions of MLIR that C++ lacks, or defines otherwise.

#include <cmath>
#include <cstring>
#include <type_traits>

namespace {

template <class To, class From> KOKKOS_FORCEINLINE_FUNCTION To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "");
  To to;
  memcpy(static_cast<void *>(&to), &from, sizeof to);
  return to;
}

/// Keeps a trace of what is lost in the last bit, so that a second rounding is still right.
KOKKOS_INLINE_FUNCTION float round_to_odd(double value) {
  const float near = float(value);
  if (double(near) == value || value != value)
    return near;
  return bit_cast<float>((bit_cast<uint32_t>(near) - (std::fabs(near) > std::fabs(value))) | 1u);
}

/// 16-bit floats are computed as float, and rounded to the nearest even after each op.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  KOKKOS_FORCEINLINE_FUNCTION explicit BFloat16(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value);
    bits = uint16_t((value != value ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }
  KOKKOS_INLINE_FUNCTION explicit BFloat16(double value) : BFloat16(round_to_odd(value)) {}
  KOKKOS_FORCEINLINE_FUNCTION explicit operator float() const {
    return bit_cast<float>(uint32_t(bits) << 16);
  }
};

struct Half {
  uint16_t bits;

  Half() = default;
  KOKKOS_INLINE_FUNCTION explicit Half(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value), size = wide & 0x7fffffff;
    uint32_t narrow = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    if (size >= 143u << 23)
      narrow = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    else if (size < 113u << 23) // a subnormal: the sum's last place is a half's smallest step
      narrow = bit_cast<uint32_t>(bit_cast<float>(size) + 0.5f) - bit_cast<uint32_t>(0.5f);
    bits = uint16_t((wide >> 16 & 0x8000) | narrow);
  }
  KOKKOS_INLINE_FUNCTION explicit Half(double value) : Half(round_to_odd(value)) {}
  KOKKOS_FORCEINLINE_FUNCTION explicit operator float() const {
    const uint32_t size = bits & 0x7fffu,
                   subnormal = bit_cast<uint32_t>(float(int(size)) / 16777216);
    const uint32_t normal = (size << 13) + ((size >= 0x7c00 ? 224u : 112u) << 23);
    return bit_cast<float>((bits & 0x8000u) << 16 | (size < 0x400 ? subnormal : normal));
  }
};

template <class T> KOKKOS_FORCEINLINE_FUNCTION bool is_nan(T x) { return x != x; }
template <class T> KOKKOS_FORCEINLINE_FUNCTION bool is_finite(T x) { return x - x == 0; }
template <class T> KOKKOS_FORCEINLINE_FUNCTION bool unordered(T a, T b) { return a != a || b != b; }
template <class T> KOKKOS_FORCEINLINE_FUNCTION bool differ(T a, T b) { return a < b || a > b; }
template <class T> KOKKOS_FORCEINLINE_FUNCTION T inverse_root(T x) { return 1 / std::sqrt(x); }

template <class T> using Bits = typename std::conditional<sizeof(T) == 8, uint64_t, uint32_t>::type;

/// A NaN wins, and +0 is above -0.
template <class T> KOKKOS_FORCEINLINE_FUNCTION T maximum(T a, T b) {
  const T larger = a > b || a != a ? a : b;
  if constexpr (std::is_floating_point<T>::value)
    return a == b ? bit_cast<T>(bit_cast<Bits<T>>(a) & bit_cast<Bits<T>>(b)) : larger;
  else
    return larger;
}

template <class T> KOKKOS_FORCEINLINE_FUNCTION T minimum(T a, T b) {
  if constexpr (std::is_floating_point<T>::value)
    return -maximum(-a, -b);
  else
    return a < b ? a : b;
}

template <class T> KOKKOS_INLINE_FUNCTION T magnitude(T x) {
  return x < 0 ? T(0 - uint64_t(x)) : x;
}

template <class T> KOKKOS_INLINE_FUNCTION T floor_divide(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class T> KOKKOS_INLINE_FUNCTION T ceil_divide(T a, T b) {
  return T(a / b + (a % b != 0 && (a > 0) == (b > 0)));
}

template <class T> KOKKOS_INLINE_FUNCTION T repeated_product(T base, uint64_t times) {
  T result = 1;
  for (; times; times >>= 1, base *= base)
    if (times & 1)
      result *= base;
  return result;
}

template <class T> KOKKOS_INLINE_FUNCTION T whole_power(T base, int64_t exponent) {
  const T result = repeated_product(base, uint64_t(magnitude(exponent)));
  return exponent < 0 ? 1 / result : result;
}

template <class T> KOKKOS_INLINE_FUNCTION T integer_power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  return T(repeated_product(uint64_t(base), uint64_t(exponent)));
}

/// The upper half of a product of 128 bits.
KOKKOS_INLINE_FUNCTION uint64_t high_product(uint64_t a, uint64_t b, bool is_signed) {
  const uint64_t a0 = uint32_t(a), a1 = a >> 32, b0 = uint32_t(b), b1 = b >> 32;
  const uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
  const uint64_t high = a1 * b1 + (middle >> 32) + ((a0 * b1 + uint32_t(middle)) >> 32);
  return is_signed ? high - (a >> 63) * b - (b >> 63) * a : high;
}

KOKKOS_INLINE_FUNCTION int64_t sign_extend(uint64_t x, int bits) {
  return int64_t(x << (64 - bits)) >> (64 - bits);
}

KOKKOS_INLINE_FUNCTION int leading_zeros(uint64_t x, int bits) {
  for (; x; x >>= 1)
    --bits;
  return bits;
}

KOKKOS_INLINE_FUNCTION int trailing_zeros(uint64_t x, int bits) {
  return x ? bits - 1 - leading_zeros(x & (0 - x), bits) : bits;
}

KOKKOS_INLINE_FUNCTION int count_ones(uint64_t x, int) {
  int count = 0;
  for (; x; x &= x - 1)
    ++count;
  return count;
}

/// A term of a parallel sum, whose order is free.
template <class T> KOKKOS_FORCEINLINE_FUNCTION void accumulate(T &sum, T term) {
#if defined(__clang__) && __clang_major__ >= 14
#pragma clang fp reassociate(on)
#endif
  sum = sum + term;
}

/// Kokkos's own Max and Min start from a finite number and drop NaNs.
template <class Base, bool is_largest> struct Extreme : Base {
  using Base::Base;
  using reducer = Extreme;
  using T = typename Base::value_type;

  KOKKOS_INLINE_FUNCTION void init(T &value) const {
    Base::init(value);
    if constexpr (std::is_floating_point<T>::value)
      value = T(is_largest ? -HUGE_VAL : HUGE_VAL);
  }
  KOKKOS_INLINE_FUNCTION void join(T &to, const T &from) const {
    to = is_largest ? maximum(to, from) : minimum(to, from);
  }
  // The form that Kokkos 3 calls.
  KOKKOS_INLINE_FUNCTION void join(volatile T &to, const volatile T &from) const {
    to = is_largest ? maximum<T>(to, from) : minimum<T>(to, from);
  }
};
template <class T, class Where> using Largest = Extreme<Kokkos::Max<T, Where>, true>;
template <class T, class Where> using Smallest = Extreme<Kokkos::Min<T, Where>, false>;

} // namespace
