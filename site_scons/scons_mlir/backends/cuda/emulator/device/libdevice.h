// The libdevice functions that convert-gpu-to-nvvm calls, from the host's C library.
#pragma once

#define UNARY(name)                                                                                \
  INLINED float __nv_##name##f(float x) { return __builtin_##name##f(x); }                         \
  INLINED double __nv_##name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                                               \
  INLINED float __nv_##name##f(float x, float y) { return __builtin_##name##f(x, y); }             \
  INLINED double __nv_##name(double x, double y) { return __builtin_##name(x, y); }
#define FAST(name)                                                                                 \
  INLINED float __nv_fast_##name##f(float x) { return __builtin_##name##f(x); }

UNARY(acos)
UNARY(acosh)
UNARY(asin)
UNARY(asinh)
UNARY(atan)
UNARY(atanh)
UNARY(cbrt)
UNARY(ceil)
UNARY(cos)
UNARY(cosh)
UNARY(erf)
UNARY(erfc)
UNARY(exp)
UNARY(exp2)
UNARY(expm1)
UNARY(fabs)
UNARY(floor)
UNARY(log)
UNARY(log10)
UNARY(log1p)
UNARY(log2)
UNARY(rint)
UNARY(round)
UNARY(sin)
UNARY(sinh)
UNARY(sqrt)
UNARY(tan)
UNARY(tanh)
UNARY(trunc)

BINARY(atan2)
BINARY(copysign)
BINARY(fmax)
BINARY(fmin)
BINARY(fmod)
BINARY(pow)

FAST(cos)
FAST(exp)
FAST(log)
FAST(log10)
FAST(log2)
FAST(sin)
FAST(tan)

INLINED float __nv_fast_powf(float x, float y) { return __builtin_powf(x, y); }
INLINED float __nv_fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
INLINED double __nv_fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
INLINED float __nv_powif(float x, int n) { return __builtin_pow(x, n); }
INLINED double __nv_powi(double x, int n) { return __builtin_pow(x, n); }
INLINED float __nv_rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
INLINED double __nv_rsqrt(double x) { return 1 / __builtin_sqrt(x); }
INLINED u32 __nv_abs(int n) { return n < 0 ? -u32(n) : n; }
INLINED int __nv_finitef(float x) { return __builtin_isfinite(x); }
INLINED int __nv_isfinited(double x) { return __builtin_isfinite(x); }
INLINED int __nv_isinff(float x) { return __builtin_isinf(x); }
INLINED int __nv_isinfd(double x) { return __builtin_isinf(x); }
INLINED int __nv_isnanf(float x) { return __builtin_isnan(x); }
INLINED int __nv_isnand(double x) { return __builtin_isnan(x); }

/// What MLIR makes of an f16 division. Subnormal numbers count as zero, going in and coming out.
INLINED float nvvm_rcp_approx_ftz_f(float x) {
  const auto flush = [](float y) { return __builtin_issubnormal(y) ? y * 0 : y; };
  return flush(1 / flush(x));
}
