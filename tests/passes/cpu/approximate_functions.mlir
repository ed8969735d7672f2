// Spells exp, tanh and erf as arithmetic in f32, which vectorises.
// PASSES: kernels.approximations:approximate_functions

// CHECK-LABEL: @half
// CHECK: %[[WIDE:.*]] = arith.extf %arg0 : f16 to f32
// CHECK-NOT: math.tanh
// CHECK: arith.divf
// CHECK: %[[SIGNED:.*]] = math.copysign %{{.*}}, %[[WIDE]]
// CHECK: %[[RESULT:.*]] = arith.truncf %[[SIGNED]] : f32 to f16
// CHECK: return %[[RESULT]]
func.func @half(%x: f16) -> f16 {
  %0 = math.tanh %x : f16
  return %0 : f16
}

// The formulas are not exact enough for f64.
// CHECK-LABEL: @double
// CHECK-NEXT: math.exp %arg0 : f64
func.func @double(%x: f64) -> f64 {
  %0 = math.exp %x : f64
  return %0 : f64
}
