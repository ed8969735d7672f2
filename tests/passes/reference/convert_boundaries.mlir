// Makes functions take, pass and return memrefs in place of tensors.
// PASSES: backends.reference.boundaries:convert_boundaries; canonicalize

// CHECK: @external(memref<4xf32>, f32) -> memref<4xf32>
// CHECK: @entry(%arg0: memref<4xf32>, %arg1: f32) -> memref<4xf32>
// CHECK-NEXT: %[[RESULT:.*]] = call @external(%arg0, %arg1)
// CHECK-NEXT: return %[[RESULT]] : memref<4xf32>
func.func private @external(tensor<4xf32>, f32) -> tensor<4xf32>
func.func @entry(%x: tensor<4xf32>, %scale: f32) -> tensor<4xf32> {
  %0 = call @external(%x, %scale) : (tensor<4xf32>, f32) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
