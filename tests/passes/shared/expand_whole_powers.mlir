// Multiplies a constant power out, and widens any other to i32.
// PASSES: passes.float_math:expand_whole_powers

// CHECK: %[[SQUARE:.*]] = arith.mulf %arg0, %arg0
// CHECK-NEXT: %[[CUBE:.*]] = arith.mulf %[[SQUARE]], %arg0
// CHECK-NEXT: %[[WIDE:.*]] = arith.extsi %arg1 : i8 to i32
// CHECK-NEXT: math.fpowi %[[CUBE]], %[[WIDE]]
func.func @f(%x: f32, %n: i8) -> f32 {
  %three = arith.constant 3 : i32
  %0 = math.fpowi %x, %three : f32, i32
  %1 = math.fpowi %0, %n : f32, i8
  return %1 : f32
}
