// Leaves only the declaration of a marked function, which no pass can then inline.
// PASSES: passes.whole:drop_plain_bodies; inline

// CHECK: func.func private @order(tensor<4xf32>, tensor<4xi64>) -> tensor<4xi64>
// CHECK-SAME: scons_mlir.kind = "sort"
// CHECK-LABEL: @f
// CHECK: call @order
func.func private @order(%x: tensor<4xf32>, %y: tensor<4xi64>) -> tensor<4xi64>
    attributes {scons_mlir.kind = "sort"} {
  return %y : tensor<4xi64>
}
func.func @f(%x: tensor<4xf32>, %y: tensor<4xi64>) -> tensor<4xi64> {
  %r = call @order(%x, %y) : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xi64>
  return %r : tensor<4xi64>
}

// -----

// One that a script has bufferized is an ordinary function.
// CHECK-LABEL: @f
// CHECK-NEXT: memref.copy
func.func private @sums(%x: memref<1xf32>, %y: memref<1xf32>)
    attributes {no_inline, scons_mlir.kind = "scan"} {
  memref.copy %x, %y : memref<1xf32> to memref<1xf32>
  return
}
func.func @f(%x: memref<1xf32>, %y: memref<1xf32>) {
  call @sums(%x, %y) : (memref<1xf32>, memref<1xf32>) -> ()
  return
}

// -----

// ERROR: @order has the unknown scons_mlir.kind 'sorted'
func.func private @order() attributes {scons_mlir.kind = "sorted"}
