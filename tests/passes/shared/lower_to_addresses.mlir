// Passes kernels plain addresses, and leaves every touch of device memory to the runtime.
// PASSES: passes.addresses:lower_to_addresses

// CHECK: func.func private @kernel(index)
// CHECK-LABEL: @call
// CHECK: %[[ARENA:.*]] = memref.extract_aligned_pointer_as_index %arg0
// CHECK: %[[ADDRESS:.*]] = arith.addi %[[ARENA]], %c256
// CHECK: call @kernel(%[[ADDRESS]])
func.func private @kernel(memref<4xf32>)
func.func @call(%arena: memref<512xi8>) {
  %offset = arith.constant 256 : index
  %0 = memref.view %arena[%offset][] : memref<512xi8> to memref<4xf32>
  call @kernel(%0) : (memref<4xf32>) -> ()
  return
}

// CHECK-LABEL: @load
// CHECK: %[[DEVICE:.*]] = memref.extract_aligned_pointer_as_index %arg0
// CHECK: %[[CELL:.*]] = memref.alloca() : memref<f32>
// CHECK: %[[HOST:.*]] = memref.extract_aligned_pointer_as_index %[[CELL]]
// CHECK: call @sconsMlirDownload(%[[DEVICE]], %[[HOST]], %c4)
// CHECK: %[[VALUE:.*]] = memref.load %[[CELL]][]
// CHECK: return %[[VALUE]]
func.func @load(%x: memref<f32>) -> f32 {
  %0 = memref.load %x[] : memref<f32>
  return %0 : f32
}

// -----

// ERROR: 'vector.load' would touch tensor data on the host
func.func @on_the_host(%x: memref<4xf32>, %at: index) -> vector<4xf32> {
  %0 = vector.load %x[%at] : memref<4xf32>, vector<4xf32>
  return %0 : vector<4xf32>
}
