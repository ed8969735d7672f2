// Puts a fence before an input that a reduction rereads, so that fusion repeats no work.
// PASSES: linalg-generalize-named-ops; passes.fence:fence_contractions

!matrix = tensor<4x4xf32>

// CHECK-LABEL: @reread
// CHECK: %[[EXP:.*]] = linalg.generic
// CHECK: %[[FENCE:.*]] = bufferization.alloc_tensor() copy(%[[EXP]]) {scons_mlir.fence}
// CHECK: linalg.generic {{.*}} ins(%[[FENCE]], %arg1 :
func.func @reread(%a: !matrix, %b: !matrix, %c: !matrix) -> !matrix {
  %0 = linalg.exp ins(%a : !matrix) outs(%c : !matrix) -> !matrix
  %1 = linalg.matmul ins(%0, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %1 : !matrix
}

// A transposition is free to repeat: its reader gets a copy of its own to fuse.
// CHECK-LABEL: @only_moved
// CHECK: linalg.generic {{.*}} ins(%arg0 :
// CHECK: %[[OWN:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK-NOT: scons_mlir.fence
// CHECK: linalg.generic {{.*}} ins(%[[OWN]], %arg1 :
func.func @only_moved(%a: !matrix, %b: !matrix, %c: !matrix) -> (!matrix, !matrix) {
  %0 = linalg.transpose ins(%a : !matrix) outs(%c : !matrix) permutation = [1, 0]
  %1 = linalg.matmul ins(%0, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %0, %1 : !matrix, !matrix
}

// CHECK-LABEL: @read_once
// CHECK: %[[EXP:.*]] = linalg.generic
// CHECK-NOT: scons_mlir.fence
// CHECK: linalg.generic {{.*}} ins(%[[EXP]] :
func.func @read_once(%a: !matrix, %sums: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.exp ins(%a : !matrix) outs(%a : !matrix) -> !matrix
  %1 = linalg.reduce { arith.addf } ins(%0 : !matrix) outs(%sums : tensor<4xf32>) dimensions = [1]
  return %1 : tensor<4xf32>
}
