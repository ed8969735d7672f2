// Turns each kernel into a gpu.func on a flat grid, and a host function that launches it.
// PASSES: backends.cuda.outline:outline_kernels; canonicalize

// The last block has spare threads, which do nothing.
// CHECK-LABEL: gpu.func @fill(
// CHECK-SAME: {llvm.align = 16 : i64, llvm.noalias}
// CHECK: %[[HAS_WORK:.*]] = arith.cmpi ult, %{{.*}}, %c1000
// CHECK: scf.if %[[HAS_WORK]]
// CHECK: memref.store %arg1, %arg0[
// CHECK-LABEL: func.func @fill(
// CHECK: gpu.launch_func @kernels::@fill
// CHECK-SAME: args(%arg0 : memref<10x100xf32>, %arg1 : f32)
func.func @fill(%y: memref<10x100xf32> {llvm.noalias, scons_mlir.alignment = 16}, %x: f32) {
  scf.forall (%i, %j) in (10, 100) {
    memref.store %x, %y[%i, %j] : memref<10x100xf32>
  }
  return
}

// -----

// The driver refuses an empty grid.
// CHECK-LABEL: func.func @open_size(
// CHECK: %[[ANY:.*]] = arith.cmpi
// CHECK: scf.if %[[ANY]]
// CHECK-NEXT: gpu.launch_func @kernels::@open_size
func.func @open_size(%y: memref<8xf32>, %x: f32, %n: index) {
  scf.forall (%i) in (%n) {
    memref.store %x, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// ERROR: the scf.forall of strided must count from 0 in steps of 1
func.func @strided(%y: memref<8xf32>, %x: f32) {
  scf.forall (%i) = (0) to (8) step (2) {
    memref.store %x, %y[%i] : memref<8xf32>
  }
  return
}
