// Copies a state's new value into its buffer, after whatever still needs the old one.
// PASSES: passes.copy_back:copy_states_back

// CHECK-LABEL: @delay
// CHECK: %[[OLD:.*]] = memref.alloc()
// CHECK: memref.copy %arg1, %[[OLD]]
// CHECK: memref.copy %arg0, %arg1
// CHECK: return %[[OLD]], %arg1
func.func @delay(%new: memref<4xf32>, %old: memref<4xf32> {scons_mlir.state = "s"})
    -> (memref<4xf32>, memref<4xf32> {scons_mlir.state = "s", scons_mlir.may_copy}) {
  return %old, %new : memref<4xf32>, memref<4xf32>
}

// -----

// CHECK-LABEL: @in_place
// CHECK-NEXT: return %arg0, %arg0
func.func @in_place(%old: memref<4xf32> {scons_mlir.state = "s"})
    -> (memref<4xf32>, memref<4xf32> {scons_mlir.state = "s", scons_mlir.may_copy}) {
  return %old, %old : memref<4xf32>, memref<4xf32>
}

// -----

// CHECK-LABEL: @not_allowed
// CHECK-NEXT: return %arg0
func.func @not_allowed(%new: memref<4xf32>, %old: memref<4xf32> {scons_mlir.state = "s"})
    -> (memref<4xf32> {scons_mlir.state = "s"}) {
  return %new : memref<4xf32>
}
