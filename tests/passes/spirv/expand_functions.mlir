// Spells a kernel's math functions in the ops that every Vulkan device computes well.
// PASSES: backends.spirv.arithmetic:expand_functions

// CHECK-LABEL: @is_finite
// CHECK: %[[SIZE:.*]] = math.absf %arg0
// CHECK: %[[INFINITY:.*]] = arith.constant 0x7F800000
// CHECK: %[[RESULT:.*]] = arith.cmpf olt, %[[SIZE]], %[[INFINITY]]
// CHECK: return %[[RESULT]]
// CHECK-LABEL: @double
// CHECK-NOT: math.exp
// CHECK: return
gpu.module @kernels {
  func.func @is_finite(%x: f32) -> i1 {
    %0 = math.isfinite %x : f32
    return %0 : i1
  }
  func.func @double(%x: f64) -> f64 {
    %0 = math.exp %x : f64
    return %0 : f64
  }
}

// CHECK-LABEL: @host
// CHECK-NEXT: math.exp
func.func @host(%x: f64) -> f64 {
  %0 = math.exp %x : f64
  return %0 : f64
}
