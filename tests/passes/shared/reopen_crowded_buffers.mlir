// Opens a buffer anew for each of many readers, and every few writes of a long chain.
// PASSES: func.func(affine-loop-unroll{unroll-factor=70}); linalg-generalize-named-ops; passes.reopen:reopen_crowded_buffers

!row = tensor<4xf32>

// CHECK-LABEL: @argument
// CHECK: %[[BUFFER:.*]] = bufferization.to_buffer %arg1 read_only
// CHECK-COUNT-70: bufferization.to_tensor %[[BUFFER]] restrict :
func.func @argument(%x: !row, %w: !row) -> !row {
  %last = affine.for %i = 0 to 70 iter_args(%v = %x) -> !row {
    %own = tensor.empty() : !row
    %next = linalg.add ins(%v, %w : !row, !row) outs(%own : !row) -> !row
    affine.yield %next : !row
  }
  return %last : !row
}

// CHECK-LABEL: @state_may_change
// CHECK-NOT: bufferization
func.func @state_may_change(%x: !row, %w: !row {scons_mlir.state = "w"}) -> !row {
  %last = affine.for %i = 0 to 70 iter_args(%v = %x) -> !row {
    %own = tensor.empty() : !row
    %next = linalg.add ins(%v, %w : !row, !row) outs(%own : !row) -> !row
    affine.yield %next : !row
  }
  return %last : !row
}

// CHECK-LABEL: @computed
// CHECK: %[[BUFFER:.*]] = memref.alloc()
// CHECK: %[[EMPTY:.*]] = bufferization.to_tensor %[[BUFFER]] restrict writable
// CHECK: %[[MADE:.*]] = linalg.generic {{.*}} outs(%[[EMPTY]] :
// CHECK: bufferization.materialize_in_destination %[[MADE]] in writable %[[BUFFER]]
// CHECK-COUNT-70: bufferization.to_tensor %[[BUFFER]] restrict :
func.func @computed(%x: !row) -> !row {
  %empty = tensor.empty() : !row
  %w = linalg.exp ins(%x : !row) outs(%empty : !row) -> !row
  %last = affine.for %i = 0 to 70 iter_args(%v = %x) -> !row {
    %own = tensor.empty() : !row
    %next = linalg.add ins(%v, %w : !row, !row) outs(%own : !row) -> !row
    affine.yield %next : !row
  }
  return %last : !row
}

// CHECK-LABEL: @written_in_turn
// CHECK: %[[BUFFER:.*]] = memref.alloc()
// CHECK-COUNT-9: bufferization.to_tensor %[[BUFFER]] restrict writable
// CHECK-NOT: bufferization
func.func @written_in_turn(%x: f32) -> tensor<70xf32> {
  %empty = tensor.empty() : tensor<70xf32>
  %last = affine.for %i = 0 to 70 iter_args(%v = %empty) -> tensor<70xf32> {
    %next = tensor.insert %x into %v[%i] : tensor<70xf32>
    affine.yield %next : tensor<70xf32>
  }
  return %last : tensor<70xf32>
}

// The first write would need a copy anyway.
// CHECK-LABEL: @argument_written_in_turn
// CHECK: %[[BUFFER:.*]] = memref.alloc()
// CHECK: bufferization.materialize_in_destination %arg1 in writable %[[BUFFER]]
// CHECK-COUNT-9: bufferization.to_tensor %[[BUFFER]] restrict writable
func.func @argument_written_in_turn(%x: f32, %start: tensor<70xf32>) -> tensor<70xf32> {
  %last = affine.for %i = 0 to 70 iter_args(%v = %start) -> tensor<70xf32> {
    %next = tensor.insert %x into %v[%i] : tensor<70xf32>
    affine.yield %next : tensor<70xf32>
  }
  return %last : tensor<70xf32>
}

// The first result must outlive the later writes, so they cannot share its buffer.
// CHECK-LABEL: @read_afterwards
// CHECK-NOT: bufferization
func.func @read_afterwards(%x: f32, %at: index) -> (tensor<70xf32>, f32) {
  %empty = tensor.empty() : tensor<70xf32>
  %first = tensor.insert %x into %empty[%at] : tensor<70xf32>
  %view = tensor.extract_slice %first[0] [4] [1] : tensor<70xf32> to !row
  %last = affine.for %i = 0 to 70 iter_args(%v = %first) -> tensor<70xf32> {
    %next = tensor.insert %x into %v[%i] : tensor<70xf32>
    affine.yield %next : tensor<70xf32>
  }
  %old = tensor.extract %view[%at] : !row
  return %last, %old : tensor<70xf32>, f32
}
