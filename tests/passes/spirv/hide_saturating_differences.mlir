// Hides from a driver what a 64-bit difference subtracts.
// PASSES: backends.spirv.gaps:hide_saturating_differences

// CHECK-LABEL: @differences
// CHECK: %[[ZERO:.*]] = gpu.block_id z
// CHECK: %[[HIDDEN:.*]] = arith.xori %arg1, %[[ZERO]]
// CHECK: arith.subi %arg0, %[[HIDDEN]]
// CHECK: %[[MINUS:.*]] = arith.xori %c-7_i64
// CHECK: arith.addi %arg2, %[[MINUS]]
// CHECK-NEXT: arith.addi %arg0, %arg1
// CHECK-NEXT: arith.subi %arg3, %arg3
gpu.module @kernels {
  func.func @differences(%a: index, %b: index, %wide: i64, %narrow: i32) {
    %0 = arith.subi %a, %b : index
    %minus = arith.constant -7 : i64
    %1 = arith.addi %wide, %minus : i64
    %2 = arith.addi %a, %b : index
    %3 = arith.subi %narrow, %narrow : i32
    return
  }
}
