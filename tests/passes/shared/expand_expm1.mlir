// Computes expm1 in f32 or f64, by a formula in which nothing cancels.
// PASSES: passes.float_math:expand_expm1

// CHECK: %[[X:.*]] = arith.extf %arg0 : vector<4xf16> to vector<4xf32>
// CHECK: math.tanh
// CHECK: math.exp %[[X]]
// CHECK: arith.truncf
func.func @f(%x: vector<4xf16>) -> vector<4xf16> {
  %0 = math.expm1 %x : vector<4xf16>
  return %0 : vector<4xf16>
}
