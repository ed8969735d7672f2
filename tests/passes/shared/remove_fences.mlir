// Removes the fences after fusion, and leaves the model's own copies.
// PASSES: passes.fence:remove_fences

// CHECK-LABEL: @fence_and_copy
// CHECK-NEXT: %[[COPY:.*]] = bufferization.alloc_tensor() copy(%arg0) :
// CHECK-NEXT: return %arg0, %[[COPY]]
func.func @fence_and_copy(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = bufferization.alloc_tensor() copy(%x) {scons_mlir.fence} : tensor<4xf32>
  %1 = bufferization.alloc_tensor() copy(%0) : tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
