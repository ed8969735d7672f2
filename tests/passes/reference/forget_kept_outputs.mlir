// Removes the marks of protect_partial_accesses, once each op writes to its final buffer.
// PASSES: backends.reference.bufferize:_forget_kept_outputs

// CHECK-LABEL: @diagonal
// CHECK: ^bb0
// CHECK-NEXT: %[[OWN:.*]] = builtin.unrealized_conversion_cast %arg0 : ui32 to i32
// CHECK-NEXT: linalg.yield %[[OWN]]
func.func @diagonal(%x: ui32, %y: memref<4x4xi32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["reduction"]}
      outs(%y : memref<4x4xi32>) {
  ^bb0(%old: i32):
    %0 = builtin.unrealized_conversion_cast %x : ui32 to i32
    %1 = builtin.unrealized_conversion_cast %0, %old : i32, i32 to i32 {scons_mlir.keeps_the_rest}
    linalg.yield %1 : i32
  }
  return
}

// -----

// ERROR: a 'linalg.generic' sets one element of its output
func.func @one_element(%x: f32, %y: memref<4xf32>) {
  linalg.generic {indexing_maps = [affine_map<() -> (2)>], iterator_types = []}
      outs(%y : memref<4xf32>) {
  ^bb0(%old: f32):
    %0 = builtin.unrealized_conversion_cast %x, %old : f32, f32 to f32 {scons_mlir.keeps_the_rest}
    linalg.yield %0 : f32
  }
  return
}
