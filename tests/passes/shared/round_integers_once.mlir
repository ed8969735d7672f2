// Takes a wide integer to bf16 through an f32 that holds it exactly, so that it is rounded once.
// PASSES: passes.rounding:round_integers_once

// CHECK: math.ctlz
// CHECK: %[[EXACT:.*]] = arith.sitofp %{{.*}} : i32 to f32
// CHECK: arith.truncf %[[EXACT]] : f32 to bf16
// CHECK: arith.sitofp %arg1 : i16 to bf16
func.func @f(%wide: i32, %narrow: i16) -> (bf16, bf16) {
  %0 = arith.sitofp %wide : i32 to bf16
  %1 = arith.sitofp %narrow : i16 to bf16
  return %0, %1 : bf16, bf16
}
