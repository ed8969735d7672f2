// Copies a state that is computed anew into the state's own buffer.
// PASSES: passes.ownership:copy_new_states

// CHECK-LABEL: @entry
// CHECK: %[[ROOM:.*]] = bufferization.alloc_tensor()
// CHECK: %[[NEXT:.*]] = linalg.generic {{.*}} outs(%[[ROOM]]
// CHECK: %[[KEPT:.*]] = bufferization.materialize_in_destination %[[NEXT]] in %arg0
// CHECK: return %[[KEPT]]
#all = affine_map<(i) -> (i)>
func.func @entry(%old: tensor<4xf32> {scons_mlir.state = "s"})
    -> (tensor<4xf32> {scons_mlir.state = "s"}) {
  %empty = tensor.empty() : tensor<4xf32>
  %next = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel"]}
      ins(%old : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%x: f32, %_: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  } -> tensor<4xf32>
  return %next : tensor<4xf32>
}

// -----

// CHECK-LABEL: @given
// CHECK: %[[KEPT:.*]] = bufferization.materialize_in_destination %arg0 in %arg1
// CHECK: return %[[KEPT]]
func.func @given(%new: tensor<4xf32>, %old: tensor<4xf32> {scons_mlir.state = "s"})
    -> (tensor<4xf32> {scons_mlir.state = "s"}) {
  return %new : tensor<4xf32>
}
