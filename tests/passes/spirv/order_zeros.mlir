// Decides a tie of a maximum by the signs, so that +0 is above -0.
// PASSES: backends.spirv.arithmetic:order_zeros

// CHECK: math.copysign %{{.*}}, %arg0
// CHECK: %[[TIE:.*]] = arith.select %{{.*}}, %arg1, %arg0
// CHECK: %[[EQUAL:.*]] = arith.cmpf oeq, %arg0, %arg1
// CHECK: %[[GREATER:.*]] = arith.maximumf %arg0, %arg1
// CHECK: arith.select %[[EQUAL]], %[[TIE]], %[[GREATER]]
gpu.module @kernels {
  gpu.func @f(%x: f32, %y: f32) -> f32 {
    %0 = arith.maximumf %x, %y : f32
    gpu.return %0 : f32
  }
}
