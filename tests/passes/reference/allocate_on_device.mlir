// Gives each new tensor a buffer in managed memory, before bufferization.
// PASSES: backends.reference.gpu_first:allocate_on_device

// CHECK-LABEL: @new_and_copied
// CHECK-NEXT: %[[BUFFER:.*]] = gpu.alloc host_shared (%arg0) : memref<?x4xf32>
// CHECK-NEXT: %[[NEW:.*]] = bufferization.to_tensor %[[BUFFER]] restrict writable
// CHECK-NEXT: bufferization.alloc_tensor() copy(%[[NEW]])
func.func @new_and_copied(%n: index) -> tensor<?x4xf32> {
  %0 = bufferization.alloc_tensor(%n) : tensor<?x4xf32>
  %1 = bufferization.alloc_tensor() copy(%0) : tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}
