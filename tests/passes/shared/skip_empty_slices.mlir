// Replaces the slicing ops whose result has no elements, which MLIR cannot bufferize.
// PASSES: passes.empty:skip_empty_slices; canonicalize

// CHECK-LABEL: @no_rows
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty() : tensor<0x6xf32>
// CHECK-NEXT: return %[[EMPTY]]
func.func @no_rows(%x: tensor<0x4xf32>, %fill: f32) -> tensor<0x6xf32> {
  %0 = tensor.pad %x low[0, 1] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<0x4xf32> to tensor<0x6xf32>
  return %0 : tensor<0x6xf32>
}

// -----

// Padding gives this empty tensor elements.
// CHECK-LABEL: @only_padding
// CHECK-NOT: tensor.empty
// CHECK: tensor.yield %arg1
func.func @only_padding(%x: tensor<0xf32>, %fill: f32) -> tensor<2xf32> {
  %0 = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<0xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}
