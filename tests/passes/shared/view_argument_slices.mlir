// Opens each fixed slice of an argument as a read-only buffer of its own.
// PASSES: passes.ownership:view_argument_slices

// CHECK-LABEL: @row
// CHECK: %[[WHOLE:.*]] = bufferization.to_buffer %arg0 read_only
// CHECK: %[[VIEW:.*]] = memref.subview %[[WHOLE]][2, 1] [1, 3] [1, 2]
// CHECK-SAME: to memref<3xf32, strided<[2], offset: 17>>
// CHECK: %[[ROW:.*]] = bufferization.to_tensor %[[VIEW]]
// CHECK: return %[[ROW]]
func.func @row(%x: tensor<4x8xf32>) -> tensor<3xf32> {
  %0 = tensor.extract_slice %x[2, 1] [1, 3] [1, 2] : tensor<4x8xf32> to tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @state_or_open_offset
// CHECK-NEXT: tensor.extract_slice %arg0[0]
// CHECK-NEXT: tensor.extract_slice %arg1[%arg2]
func.func @state_or_open_offset(%s: tensor<8xf32> {scons_mlir.state = "s"}, %x: tensor<8xf32>,
                                %at: index) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = tensor.extract_slice %s[0] [2] [1] : tensor<8xf32> to tensor<2xf32>
  %1 = tensor.extract_slice %x[%at] [2] [1] : tensor<8xf32> to tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
