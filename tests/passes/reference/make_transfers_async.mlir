// Gives each transfer the asynchronous form, which alone is lowered, and waits for it at once.
// PASSES: backends.reference.launches:make_transfers_async

// CHECK-LABEL: @synchronous
// CHECK-NEXT: %[[READY:.*]] = gpu.wait async
// CHECK-NEXT: %[[DEVICE:.*]], %[[ALLOCATED:.*]] = gpu.alloc async [%[[READY]]] ()
// CHECK-NEXT: gpu.wait [%[[ALLOCATED]]]
// CHECK-NEXT: %[[READY:.*]] = gpu.wait async
// CHECK-NEXT: %[[COPIED:.*]] = gpu.memcpy async [%[[READY]]] %[[DEVICE]], %arg0
// CHECK-NEXT: gpu.wait [%[[COPIED]]]
func.func @synchronous(%x: memref<4xf32>) {
  %0 = gpu.alloc () : memref<4xf32>
  gpu.memcpy %0, %x : memref<4xf32>, memref<4xf32>
  return
}

// CHECK-LABEL: @managed
// CHECK-NEXT: gpu.alloc host_shared ()
// CHECK-NEXT: return
func.func @managed() {
  %0 = gpu.alloc host_shared () : memref<4xf32>
  return
}
