// Cuts a chain that fusion would make one huge kernel of.
// PASSES: func.func(affine-loop-unroll{unroll-factor=150}); convert-elementwise-to-linalg; passes.fence:fence_long_chains; linalg-fuse-elementwise-ops

!row = tensor<4xf32>

// CHECK-LABEL: @chain
// CHECK: %[[FIRST:.*]] = linalg.generic
// CHECK-COUNT-22: arith.addf
// CHECK-NEXT: linalg.yield
// CHECK: %[[FENCE:.*]] = bufferization.alloc_tensor() copy(%[[FIRST]]) {scons_mlir.fence}
// CHECK: linalg.generic {{.*}} ins(%[[FENCE]], %arg1 :
// CHECK-COUNT-128: arith.addf
// CHECK-NEXT: linalg.yield
func.func @chain(%x: !row, %w: !row) -> !row {
  %last = affine.for %i = 0 to 150 iter_args(%v = %x) -> !row {
    %next = arith.addf %v, %w : !row
    affine.yield %next : !row
  }
  return %last : !row
}

// Each sum has a second reader, so none would be fused.
// CHECK-LABEL: @residual
// CHECK-NOT: scons_mlir.fence
func.func @residual(%x: tensor<4x4xf32>, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %last = affine.for %i = 0 to 150 iter_args(%v = %x) -> tensor<4x4xf32> {
    %product = linalg.matmul ins(%v, %w : tensor<4x4xf32>, tensor<4x4xf32>)
        outs(%w : tensor<4x4xf32>) -> tensor<4x4xf32>
    %next = arith.addf %v, %product : tensor<4x4xf32>
    affine.yield %next : tensor<4x4xf32>
  }
  return %last : tensor<4x4xf32>
}
