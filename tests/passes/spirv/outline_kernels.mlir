// Gives each kernel a module of its own, whose entry takes only 64-bit slots, and a launcher.
// PASSES: backends.spirv.outline:outline_kernels; canonicalize

// CHECK-LABEL: gpu.module @fill_module
// CHECK-NEXT: gpu.func @main(%arg0: i64, %arg1: i64) kernel
// CHECK-SAME: workgroup_size = [64, 1, 1]
// CHECK: %[[HAS_WORK:.*]] = arith.cmpi ult, %{{.*}}, %c100
// CHECK: scf.if %[[HAS_WORK]]
// CHECK: spirv.Store "PhysicalStorageBuffer"
// CHECK-LABEL: func.func @fill(
// CHECK: gpu.launch_func @fill_module::@main blocks in (%c2, %c1, %c1) threads in (%c64, %c1, %c1)
func.func @fill(%y: memref<100xf32>, %x: f32) {
  scf.forall (%i) in (100) {
    memref.store %x, %y[%i] : memref<100xf32>
  }
  return
}

// -----

// 65,536 workgroups are one too many for a single axis.
// CHECK: gpu.launch_func @long_module::@main blocks in (%c32768, %c2, %c1)
func.func @long(%y: memref<4194304xf32>, %x: f32) {
  scf.forall (%i) in (4194304) {
    memref.store %x, %y[%i] : memref<4194304xf32>
  }
  return
}
