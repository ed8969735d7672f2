// Keeps 16-bit floats and integers of odd widths in wider types, and rounds after each op.
// PASSES: backends.spirv.arithmetic.narrow:widen_types; cse

// Shifting out and back wraps the sum round as an i4 would.
// CHECK-LABEL: @odd_width
// CHECK: %[[SUM:.*]] = arith.addi {{.*}} : i32
// CHECK-NEXT: %[[HIGH:.*]] = arith.shli %[[SUM]], %c28_i32
// CHECK-NEXT: %[[WRAPPED:.*]] = arith.shrsi %[[HIGH]], %c28_i32
// CHECK-NEXT: return %[[WRAPPED]]
// CHECK-LABEL: @native
// CHECK-NEXT: arith.addi %arg0, %arg0 : i8
// CHECK-NEXT: return
gpu.module @kernels {
  func.func @odd_width(%x: i32) -> i32 {
    %0 = arith.trunci %x : i32 to i4
    %1 = arith.addi %0, %0 : i4
    %2 = arith.extsi %1 : i4 to i32
    return %2 : i32
  }
  func.func @native(%x: i8) -> i8 {
    %0 = arith.addi %x, %x : i8
    return %0 : i8
  }
}

// -----

// The product is made in f32, and then rounded in its bits.
// CHECK-LABEL: @half
// CHECK-NOT: bf16
// CHECK: %[[PRODUCT:.*]] = arith.mulf {{.*}} : f32
// CHECK: arith.bitcast %[[PRODUCT]] : f32 to i32
// CHECK-NOT: bf16
gpu.module @kernels {
  func.func @half(%x: f32) -> f32 {
    %0 = arith.truncf %x : f32 to bf16
    %1 = arith.mulf %0, %0 : bf16
    %2 = arith.extf %1 : bf16 to f32
    return %2 : f32
  }
}

// -----

// ERROR: huge computes with i128, which SPIR-V kernels lack
gpu.module @huge_module {
  gpu.func @main(%x: i64) {
    %0 = arith.extsi %x : i64 to i128
    gpu.return
  }
}
