// Runs each task where it stands, and leaves freeing to the pipeline.
// PASSES: frontends.mlir.sequential:run_in_order; frontends.mlir.sequential:drop_deallocations

// CHECK: @f(%arg0: tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %arg0
// CHECK-NOT: dealloc_tensor
// CHECK: return %[[NEGATED]]
func.func @f(%x: tensor<4xf32>) -> !async.value<tensor<4xf32>> {
  %token, %value = async.execute -> !async.value<tensor<4xf32>> {
    %0 = arith.negf %x : tensor<4xf32>
    bufferization.dealloc_tensor %x : tensor<4xf32>
    async.yield %0 : tensor<4xf32>
  }
  return %value : !async.value<tensor<4xf32>>
}

// -----

// ERROR: 'async.runtime.create' is not supported
func.func @runtime() {
  %token = async.runtime.create : !async.token
  return
}
