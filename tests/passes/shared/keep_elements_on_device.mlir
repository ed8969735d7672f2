// Makes one kernel of code on single elements, where that saves transfers.
// PASSES: passes.whole.serial:keep_elements_on_device

// CHECK-LABEL: @gathered
// CHECK-NOT: tensor.extract
// CHECK: call @scons_mlir.serial
// CHECK-NEXT: return
// CHECK: func.func private @scons_mlir.elements
// CHECK: memref.load
func.func @gathered(%x: tensor<4xf32>, %y: f32) -> tensor<4xf32> {
  %c3 = arith.constant 3 : index
  %a = tensor.extract %x[%c3] : tensor<4xf32>
  %r = tensor.from_elements %a, %y, %y, %a : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// One buffer cannot hold a tensor that is read after it has been written to.
// CHECK-LABEL: @stale
// CHECK: scf.for
// CHECK: tensor.insert
// CHECK: tensor.extract
func.func @stale(%x: tensor<4xf32>, %y: f32, %n: index) -> (tensor<4xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x, %last = %y) -> (tensor<4xf32>, f32) {
    %next = tensor.insert %last into %v[%i] : tensor<4xf32>
    %old = tensor.extract %v[%i] : tensor<4xf32>
    scf.yield %next, %old : tensor<4xf32>, f32
  }
  return %r#0, %r#1 : tensor<4xf32>, f32
}
