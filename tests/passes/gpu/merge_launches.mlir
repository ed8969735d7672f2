// Makes one launch of neighbouring kernels, and moves the host's loads to the device.
// PASSES: linalg-generalize-named-ops; passes.split:split_kernels; backends.gpu.launches:merge_launches

!row = memref<64xf32>

// CHECK-LABEL: func.func @neighbours
// CHECK: call @[[LAUNCH:fused_map_map_[0-9a-z_]+]](
// CHECK-NEXT: return
// CHECK-LABEL: module @kernels
// CHECK: func.func private @[[LAUNCH]](
// CHECK-COUNT-2: call @map_64_f32_
func.func @neighbours(%x: !row, %y: !row, %z: !row) {
  linalg.exp ins(%x : !row) outs(%y : !row)
  linalg.abs ins(%y : !row) outs(%z : !row)
  return
}

// -----

// The host writes between the two, so the first must have ended.
!row = memref<64xf32>

// CHECK-NOT: fused
// CHECK: call @map_64_f32_
// CHECK-NEXT: memref.store
// CHECK: call @map_64_f32_
// CHECK-NOT: fused
func.func @interrupted(%x: !row, %y: !row, %z: !row, %value: f32, %at: index) {
  linalg.exp ins(%x : !row) outs(%y : !row)
  memref.store %value, %y[%at] : !row
  linalg.abs ins(%y : !row) outs(%z : !row)
  return
}

// -----

// Only the kernel needs the value, so the host does not wait for it.
// CHECK-LABEL: func.func @scalar
// CHECK-NOT: memref.load
// CHECK: call @[[LAUNCH:fused_fill_[0-9a-z_]+]](
// CHECK-LABEL: module @kernels
// CHECK: func.func private @[[LAUNCH]](
// CHECK: %[[VALUE:.*]] = memref.load
// CHECK: call @fill_64_f32_{{.*}}(%[[VALUE]],
func.func @scalar(%x: memref<f32>, %y: memref<64xf32>) {
  %0 = memref.load %x[] : memref<f32>
  linalg.fill ins(%0 : f32) outs(%y : memref<64xf32>)
  return
}
