// Puts dp4a in the place of a marked dot product of words, which its last product shows.
// PASSES: backends.cuda.byte_dots:use_dp4a; canonicalize

// CHECK-LABEL: func.func @dot
// CHECK-NEXT: %[[A:.*]] = llvm.bitcast %arg0 : i32 to vector<4xi8>
// CHECK-NEXT: %[[B:.*]] = llvm.bitcast %arg1 : i32 to vector<4xi8>
// CHECK-NEXT: nvvm.dot.accumulate.4way %[[A]] <unsigned>, %[[B]] <signed>, %arg3
// CHECK-NEXT: return
gpu.module @kernels {
  func.func @dot(%a: i32, %b: i32, %first_three: i32, %sum: i32) -> i32 {
    %c24 = arith.constant 24 : i32
    %0 = arith.shrui %a, %c24 : i32
    %1 = arith.shrsi %b, %c24 : i32
    %2 = arith.muli %0, %1 : i32
    %3 = arith.addi %first_three, %2 {scons_mlir.word_dot = {terms = 4, left_signed = false}} : i32
    %4 = arith.addi %sum, %3 : i32
    return %4 : i32
  }
}
