// Keeps the host's program and the kernels' declarations, without their code.
// PASSES: passes.split:split_kernels; passes.split:keep_program

// CHECK-LABEL: @entry
// CHECK: call @[[KERNEL:copy_4_f32_[0-9a-f]+]](
// CHECK: func.func private @[[KERNEL]](
// CHECK-NOT: module @kernels
// CHECK-NOT: linalg.copy
func.func @entry(%x: memref<4xf32>, %y: memref<4xf32>) {
  memref.copy %x, %y : memref<4xf32> to memref<4xf32>
  return
}
