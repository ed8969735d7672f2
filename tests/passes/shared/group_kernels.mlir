// Gives a reduction, its start and its finish one kernel number, and each op its own destination.
// PASSES: linalg-generalize-named-ops; passes.group:group_kernels

// The constant becomes a fill, and the three ops move together, past the one between them.
// CHECK-LABEL: @finished
// CHECK: math.absf
// CHECK: %[[START:.*]] = linalg.generic {{.*}} {scons_mlir.kernel = [[KERNEL:[0-9]+]] :
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} outs(%[[START]] : {{.*}} {scons_mlir.kernel = [[KERNEL]] :
// CHECK-NOT: linalg.generic {{.*}} outs(%arg1 :
// CHECK: ins(%[[SUMS]] : {{.*}} {scons_mlir.kernel = [[KERNEL]] :
!row = tensor<4xf32>
func.func @finished(%x: tensor<4x8xf32>, %y: !row) -> (!row, !row) {
  %zeros = arith.constant dense<0.0> : !row
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<4x8xf32>) outs(%zeros : !row) dimensions = [1]
  %1 = linalg.abs ins(%y : !row) outs(%y : !row) -> !row
  %2 = linalg.exp ins(%0 : !row) outs(%y : !row) -> !row
  return %1, %2 : !row, !row
}

// -----

// The sums are a result too, so they must leave their kernel.
// CHECK-LABEL: @also_returned
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} {scons_mlir.kernel = 0 :
// CHECK: ins(%[[SUMS]] : {{.*}} {scons_mlir.kernel = 1 :
!row = tensor<4xf32>
func.func @also_returned(%x: tensor<4x8xf32>, %y: !row) -> (!row, !row) {
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<4x8xf32>) outs(%y : !row) dimensions = [1]
  %1 = linalg.exp ins(%0 : !row) outs(%y : !row) -> !row
  return %0, %1 : !row, !row
}
