// exp and tanh, to within three units in the last place. A loop that calls the C library's is not
// vectorised, and then the activations of a small network cost more than its products.

namespace {

/// `chosen` where `left` is above `right`, of floats without their signs. In integers, as GCC
/// vectorises no choice between floats unless it may assume that nothing traps.
template <class B> KOKKOS_FORCEINLINE_FUNCTION B if_above(B left, B right, B chosen, B otherwise) {
  const B mask = B(0) - ((right - left) >> (8 * sizeof(B) - 1));
  return (chosen & mask) | (otherwise & ~mask);
}

template <class T> struct Exponential {
  using B = Bits<T>;
  static constexpr bool is_double = sizeof(T) == 8;
  static constexpr B sign_bit = B(1) << (8 * sizeof(T) - 1);

  /// e^x is 2^n (1 + fraction).
  int n;
  T fraction;

  KOKKOS_FORCEINLINE_FUNCTION explicit Exponential(T x) {
    n = int(x * T(1.4426950408889634) + T(2048.5)) - 2048;
    // The first part of ln 2 has so few bits that its product is exact.
    const T r = (x - T(n) * T(0.693145751953125)) - T(n) * T(1.4286068203094173e-6);
    T series = T(1. / 5040);
    if constexpr (is_double)
      series += r * (1. / 40320 +
                     r * (1. / 362880 +
                          r * (1. / 3628800 + r * (1. / 39916800 +
                                                   r * (1. / 479001600 + r * (1. / 6227020800))))));
    series = T(1. / 24) + r * (T(1. / 120) + r * (T(1. / 720) + r * series));
    fraction = r + r * r * (T(0.5) + r * (T(1. / 6) + r * series));
  }

  KOKKOS_FORCEINLINE_FUNCTION static T two_to(int n) {
    return bit_cast<T>(B(uint32_t(n + (is_double ? 1023 : 127))) << (is_double ? 52 : 23));
  }

  /// The bits of |x|, or of the limit if that is less. A NaN gives the limit.
  KOKKOS_FORCEINLINE_FUNCTION static B size_up_to(T x, T limit) {
    const B size = bit_cast<B>(x) & ~sign_bit;
    return if_above(size, bit_cast<B>(limit), bit_cast<B>(limit), size);
  }

  KOKKOS_FORCEINLINE_FUNCTION static T with_sign_of(T x, B size) {
    return bit_cast<T>((bit_cast<B>(x) & sign_bit) | size);
  }

  KOKKOS_FORCEINLINE_FUNCTION static T unless_nan(T x, T result) {
    const B given = bit_cast<B>(x), infinity = B(is_double ? 0x7ff : 0xff) << (is_double ? 52 : 23);
    return bit_cast<T>(if_above(given & ~sign_bit, infinity, given, bit_cast<B>(result)));
  }
};

template <class T> KOKKOS_FORCEINLINE_FUNCTION T exponential(T x) {
  using E = Exponential<T>;
  const E e(E::with_sign_of(x, E::size_up_to(x, E::is_double ? 750 : 105)));
  const int half = e.n >> 1; // in two steps, the scale reaches infinity and the subnormals
  return E::unless_nan(x, (1 + e.fraction) * E::two_to(half) * E::two_to(e.n - half));
}

template <class T> KOKKOS_FORCEINLINE_FUNCTION T hyperbolic_tangent(T x) {
  using E = Exponential<T>;
  const E e(2 * bit_cast<T>(E::size_up_to(x, 20)));
  const T scale = E::two_to(e.n), less_one = scale * e.fraction + (scale - 1);
  return E::unless_nan(x, E::with_sign_of(x, bit_cast<Bits<T>>(less_one / (less_one + 2))));
}

} // namespace
