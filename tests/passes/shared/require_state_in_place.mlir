// Drops state from an entry's results, provided that it is still in the caller's buffer.
// PASSES: passes.ownership:require_state_in_place

// CHECK-LABEL: @in_place
// CHECK-SAME: -> f32 {
// CHECK-NEXT: return %arg1 : f32
func.func @in_place(%s: memref<4xf32> {scons_mlir.state = "s"}, %x: f32)
    -> (memref<4xf32> {scons_mlir.state = "s"}, f32) {
  return %s, %x : memref<4xf32>, f32
}

// -----

// ERROR: @copied does not update state "s" in place
func.func @copied(%s: memref<4xf32> {scons_mlir.state = "s"})
    -> (memref<4xf32> {scons_mlir.state = "s"}) {
  %0 = memref.alloc() : memref<4xf32>
  return %0 : memref<4xf32>
}

// -----

// ERROR: @forgotten takes state "s" but does not return it
func.func @forgotten(%s: memref<4xf32> {scons_mlir.state = "s"}) {
  return
}
