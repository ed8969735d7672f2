// Splits a kernel into a function for a range of its points, and one that shares them out.
// PASSES: backends.cpu.threads:share_between_threads; canonicalize

// CHECK-LABEL: func.func @large(
// CHECK: %[[PART:.*]] = constant @large.part
// CHECK: call @sconsMlir{{.*}}(%[[PART]], %{{.*}}, %c8192,
// CHECK-LABEL: func.func private @large.part(
// CHECK: call @large.range(%{{.*}}, %arg1, %arg2)
// CHECK-LABEL: func.func @large.range(
// CHECK-SAME: {llvm.noalias}
// CHECK: scf.for %[[POINT:.*]] = %arg2 to %arg3
// CHECK-NEXT: memref.store %arg1, %arg0[%[[POINT]]]
func.func @large(%y: memref<8192xf32> {llvm.noalias}, %x: f32) {
  scf.forall (%i) in (8192) {
    memref.store %x, %y[%i] : memref<8192xf32>
  }
  return
}

// -----

// Sixteen bytes are not worth waking a thread.
// CHECK-LABEL: func.func @small(
// CHECK-NOT: call @sconsMlir
// CHECK: call @small.range(%arg0, %arg1, %c0, %c4)
// CHECK-NEXT: return
func.func @small(%y: memref<4xf32>, %x: f32) {
  scf.forall (%i) in (4) {
    memref.store %x, %y[%i] : memref<4xf32>
  }
  return
}

// -----

// ERROR: the schedule of outside must put all its work in one scf.forall
func.func @outside(%y: memref<4xf32>, %x: f32, %at: index) {
  memref.store %x, %y[%at] : memref<4xf32>
  scf.forall (%i) in (4) {
    memref.store %x, %y[%i] : memref<4xf32>
  }
  return
}
