// Says which arguments an entry may write: never a tensor, and a memref if its code does.
// PASSES: backends.reference.arguments:mark_arguments

// The write is found through a view and a call.
// CHECK-LABEL: @entry
// CHECK-SAME: %arg0: tensor<4xf32> {bufferization.writable = false}
// CHECK-SAME: %arg1: memref<?xf32>, %arg2: memref<4xf32> {scons_mlir.written})
func.func @entry(%t: tensor<4xf32>, %x: memref<?xf32>, %y: memref<4xf32>) {
  %view = memref.cast %y : memref<4xf32> to memref<?xf32>
  call @copy(%x, %view) : (memref<?xf32>, memref<?xf32>) -> ()
  return
}
func.func private @copy(%from: memref<?xf32>, %to: memref<?xf32>) {
  memref.copy %from, %to : memref<?xf32> to memref<?xf32>
  return
}

// -----

// A function without a body is taken to write, unless it prints.
// CHECK: @entry(%arg0: memref<4xf32>, %arg1: memref<4xf32> {scons_mlir.written})
func.func @entry(%x: memref<4xf32>, %y: memref<4xf32>) {
  call @printRow(%x) : (memref<4xf32>) -> ()
  call @unknown(%y) : (memref<4xf32>) -> ()
  return
}
func.func private @printRow(memref<4xf32>)
func.func private @unknown(memref<4xf32>)
