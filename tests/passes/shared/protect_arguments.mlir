// Lets bufferization write to an entry's state, and to none of its other tensors.
// PASSES: passes.ownership:protect_arguments

// CHECK-LABEL: @entry
// CHECK-SAME: %arg0: tensor<4xf32> {bufferization.writable = false}
// CHECK-SAME: %arg1: tensor<4xf32> {bufferization.writable = true, scons_mlir.state = "cache"}
// CHECK-SAME: %arg2: f32)
func.func @entry(%x: tensor<4xf32>, %cache: tensor<4xf32> {scons_mlir.state = "cache"}, %s: f32) {
  return
}

// CHECK: @helper(%arg0: tensor<4xf32>)
func.func private @helper(%x: tensor<4xf32>) {
  return
}
