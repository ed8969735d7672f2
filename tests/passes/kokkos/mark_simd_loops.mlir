// Marks the innermost loops whose turns write different elements, in kernels that ask for it.
// PASSES: backends.kokkos.loops:mark_simd_loops

// CHECK-LABEL: @nested
// CHECK: memref.store
// CHECK-NEXT: } {scons_mlir.simd}
// CHECK-NOT: scons_mlir.simd
func.func @nested(%y: memref<4x4xf32>, %x: f32, %n: index) attributes {scons_mlir.simd} {
  scf.for %i = %n to %n step %n {
    scf.for %j = %n to %n step %n {
      memref.store %x, %y[%i, %j] : memref<4x4xf32>
    }
  }
  return
}

// CHECK-LABEL: @same_element
// CHECK: memref.store
// CHECK-NOT: scons_mlir.simd
func.func @same_element(%y: memref<4xf32>, %x: f32, %n: index) attributes {scons_mlir.simd} {
  scf.for %i = %n to %n step %n {
    memref.store %x, %y[%n] : memref<4xf32>
  }
  return
}
