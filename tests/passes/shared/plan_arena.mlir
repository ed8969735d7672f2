// Places each buffer of fixed size in one arena, which becomes the first argument.
// PASSES: passes.plan:plan_arena

// The first buffer is dead when the third is born, so they share their bytes.
// CHECK-LABEL: @chain
// CHECK-SAME: %arg0: memref<512xi8>, %arg1: memref<4xf32>
// CHECK: %[[A:.*]] = memref.view %arg0[%c0{{(_[0-9]+)?}}][]
// CHECK: %[[B:.*]] = memref.view %arg0[%c256][]
// CHECK: %[[C:.*]] = memref.view %arg0[%c0{{(_[0-9]+)?}}][]
// CHECK: memref.copy %[[A]], %[[B]]
// CHECK: memref.copy %[[B]], %[[C]]
func.func @chain(%x: memref<4xf32>) {
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32>
  %c = memref.alloc() : memref<4xf32>
  memref.copy %x, %a : memref<4xf32> to memref<4xf32>
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  memref.copy %b, %c : memref<4xf32> to memref<4xf32>
  return
}

// CHECK-LABEL: @open_size
// CHECK-SAME: %arg0: memref<0xi8>
// CHECK-NEXT: %[[BUFFER:.*]] = memref.alloc(%arg2)
// CHECK-NEXT: memref.copy %arg1, %[[BUFFER]]
// CHECK-NEXT: memref.dealloc %[[BUFFER]]
func.func @open_size(%x: memref<?xf32>, %n: index) {
  %0 = memref.alloc(%n) : memref<?xf32>
  memref.copy %x, %0 : memref<?xf32> to memref<?xf32>
  return
}

// -----

// ERROR: @jumps branches with cf ops
func.func @jumps() {
  cf.br ^end
^end:
  return
}
