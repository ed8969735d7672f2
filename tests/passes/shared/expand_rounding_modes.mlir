// Spells out the rounding mode of an arith.truncf, which LLVM would ignore.
// PASSES: passes.rounding:expand_rounding_modes

// If the nearest number is too large, the result is the one whose bits are one less.
// CHECK-LABEL: @toward_zero
// CHECK: %[[NEAREST:.*]] = arith.truncf %arg0 : f32 to f16
// CHECK: %[[BITS:.*]] = arith.bitcast %[[NEAREST]] : f16 to i16
// CHECK: %[[TOO_LARGE:.*]] = arith.cmpf ogt
// CHECK: %[[SMALLER:.*]] = arith.subi %[[BITS]], %c1_i16
// CHECK: %[[CHOSEN:.*]] = arith.select %[[TOO_LARGE]], %[[SMALLER]], %[[BITS]]
// CHECK: %[[RESULT:.*]] = arith.bitcast %[[CHOSEN]] : i16 to f16
// CHECK: return %[[RESULT]]
func.func @toward_zero(%x: f32) -> f16 {
  %0 = arith.truncf %x toward_zero : f32 to f16
  return %0 : f16
}

// CHECK-LABEL: @nearest_even
// CHECK-NEXT: %[[RESULT:.*]] = arith.truncf %arg0 : f32 to f16
// CHECK-NEXT: return %[[RESULT]]
func.func @nearest_even(%x: f32) -> f16 {
  %0 = arith.truncf %x to_nearest_even : f32 to f16
  return %0 : f16
}

// -----

// ERROR: a rounding mode on vector<4xf16> is not supported
func.func @vector(%x: vector<4xf32>) -> vector<4xf16> {
  %0 = arith.truncf %x upward : vector<4xf32> to vector<4xf16>
  return %0 : vector<4xf16>
}
