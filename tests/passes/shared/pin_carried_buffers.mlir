// Keeps what a loop carries in one buffer, if it came from a tensor of fixed shape.
// PASSES: passes.loops:pin_carried_buffers

// CHECK-LABEL: @fixed
// CHECK-NOT: private_loop_buffers
// CHECK: %[[NEW:.*]] = memref.alloc()
// CHECK: memref.copy %[[NEW]], %arg1
// CHECK-NEXT: scf.yield %arg1
// CHECK: return %arg1
func.func @fixed(%n: index, %x: memref<4xf32>) -> memref<4xf32>
    attributes {scons_mlir.private_loop_buffers} {
  %0 = scf.for %i = %n to %n step %n iter_args(%old = %x) -> memref<4xf32> {
    %new = memref.alloc() : memref<4xf32>
    scf.yield %new : memref<4xf32>
  }
  return %0 : memref<4xf32>
}

// Every iteration but the first frees the buffer that it got.
// CHECK-LABEL: @growing
// CHECK: scf.for %[[I:.*]] = %arg0 to {{.*}} iter_args(%[[OLD:.*]] = %arg1)
// CHECK: %[[LATER:.*]] = arith.cmpi ne, %[[I]], %arg0
// CHECK-NEXT: scf.if %[[LATER]]
// CHECK-NEXT: memref.dealloc %[[OLD]]
func.func @growing(%n: index, %x: memref<?xf32>) -> memref<?xf32>
    attributes {scons_mlir.private_loop_buffers} {
  %0 = scf.for %i = %n to %n step %n iter_args(%old = %x) -> memref<?xf32> {
    %new = memref.alloc(%i) : memref<?xf32>
    scf.yield %new : memref<?xf32>
  }
  return %0 : memref<?xf32>
}

// The model's own buffers may be seen elsewhere.
// CHECK-LABEL: @not_private
// CHECK: %[[NEW:.*]] = memref.alloc()
// CHECK-NEXT: scf.yield %[[NEW]]
func.func @not_private(%n: index, %x: memref<4xf32>) -> memref<4xf32> {
  %0 = scf.for %i = %n to %n step %n iter_args(%old = %x) -> memref<4xf32> {
    %new = memref.alloc() : memref<4xf32>
    scf.yield %new : memref<4xf32>
  }
  return %0 : memref<4xf32>
}
