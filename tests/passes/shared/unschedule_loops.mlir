// A parallel loop stays whole only if it is mapped, or if a script has seen its function.
// PASSES: passes.scheduled:unschedule_loops

// CHECK-LABEL: @by_hand
// CHECK: scf.for
// CHECK-NOT: scf.forall
// CHECK-LABEL: @mapped
// CHECK: scf.forall
// CHECK-LABEL: @scripted
// CHECK: scf.forall
func.func @by_hand(%to: memref<4xf32>, %x: f32) {
  scf.forall (%i) in (4) {
    memref.store %x, %to[%i] : memref<4xf32>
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
