// Refuses a file with gpu ops on a target that has no GPU.
// PASSES: backends.reference.launches:refuse_gpu_ops

// CHECK-LABEL: @plain
// CHECK-NEXT: memref.alloc()
func.func @plain() {
  %0 = memref.alloc() : memref<4xf32>
  return
}

// -----

// ERROR: the file has 'gpu.alloc', which needs a GPU target
func.func @on_device() {
  %0 = gpu.alloc () : memref<4xf32>
  return
}
