// A parallel loop stays whole only if it is mapped, if a script has seen its function, or if its
// turns are short.
// PASSES: passes.scheduled:unschedule_loops

// CHECK-LABEL: @by_hand
// CHECK: scf.for
// CHECK-NOT: scf.forall
// CHECK-LABEL: @mapped
// CHECK: scf.forall
// CHECK-LABEL: @scripted
// CHECK: scf.forall
// CHECK-LABEL: @short_turns
// CHECK: scf.forall
// CHECK: scons_mlir.kind = "forall"
func.func @by_hand(%to: memref<4x999xf32>, %from: memref<999xf32>) {
  scf.forall (%i) in (4) {
    %row = memref.subview %to[%i, 0] [1, 999] [1, 1] : memref<4x999xf32> to memref<999xf32, strided<[1], offset: ?>>
    memref.copy %from, %row : memref<999xf32> to memref<999xf32, strided<[1], offset: ?>>
  }
  return
}
func.func @mapped(%to: memref<4xf32>, %x: f32) {
  scf.forall (%i) in (4) {
    memref.store %x, %to[%i] : memref<4xf32>
  } {mapping = [#gpu.block<x>]}
  return
}
func.func @scripted(%to: memref<4xf32>, %x: f32) attributes {scons_mlir.scripted} {
  scf.forall (%i) in (4) {
    memref.store %x, %to[%i] : memref<4xf32>
  }
  return
}
func.func @short_turns(%to: memref<4xf32>, %x: f32) {
  scf.forall (%i) in (4) {
    memref.store %x, %to[%i] : memref<4xf32>
  }
  return
}
