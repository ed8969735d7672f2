// Makes a loop pass each tensor on in the buffer that it came in, or else in a new one.
// PASSES: passes.loops:separate_carried_tensors

!row = tensor<4xf32>

// CHECK-LABEL: @exchange
// CHECK-SAME: scons_mlir.private_loop_buffers
// CHECK: iter_args(%[[A:.*]] = %arg1, %[[B:.*]] = %arg2)
// CHECK-NEXT: %[[NEW_A:.*]] = bufferization.alloc_tensor() copy(%[[B]])
// CHECK-NEXT: %[[NEW_B:.*]] = bufferization.alloc_tensor() copy(%[[A]])
// CHECK-NEXT: scf.yield %[[NEW_A]], %[[NEW_B]]
func.func @exchange(%n: index, %x: !row, %y: !row) -> !row {
  %0:2 = scf.for %i = %n to %n step %n iter_args(%a = %x, %b = %y) -> (!row, !row) {
    scf.yield %b, %a : !row, !row
  }
  return %0#0 : !row
}

// CHECK-LABEL: @in_place
// CHECK: %[[NEXT:.*]] = tensor.insert
// CHECK-NEXT: scf.yield %[[NEXT]]
func.func @in_place(%n: index, %x: !row, %value: f32) -> !row {
  %0 = scf.for %i = %n to %n step %n iter_args(%a = %x) -> !row {
    %1 = tensor.insert %value into %a[%i] : !row
    scf.yield %1 : !row
  }
  return %0 : !row
}
