// Registers each buffer with the device where it is made, and moves stack buffers to the heap.
// PASSES: backends.reference.host_register:register_buffers

// CHECK-LABEL: func.func @entry
// CHECK-NEXT: %[[ARGUMENT:.*]] = memref.cast %arg0 : memref<4xf32> to memref<*xf32>
// CHECK-NEXT: gpu.host_register %[[ARGUMENT]]
// CHECK-NEXT: %[[HEAP:.*]] = memref.alloc()
// CHECK-NEXT: %[[UNRANKED:.*]] = memref.cast %[[HEAP]]
// CHECK-NEXT: gpu.host_register %[[UNRANKED]]
// CHECK-NEXT: gpu.launch_func
// CHECK-NEXT: memref.dealloc %[[HEAP]]
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%y: memref<4xf32>) kernel { gpu.return }
  }
  func.func @entry(%x: memref<4xf32>, %n: index) {
    %0 = memref.alloca() : memref<4xf32>
    gpu.launch_func @kernels::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%0 : memref<4xf32>)
    return
  }
}

// -----

// CHECK-LABEL: @no_launch
// CHECK-NEXT: memref.alloca()
// CHECK-NEXT: return
func.func @no_launch(%x: memref<4xf32>) {
  %0 = memref.alloca() : memref<4xf32>
  return
}
