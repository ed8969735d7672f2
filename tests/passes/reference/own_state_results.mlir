// Returns each state in a buffer of its own, which updating other state cannot spoil.
// PASSES: backends.reference.boundaries:own_state_results

// CHECK-LABEL: @entry
// CHECK-NEXT: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %arg0, %[[COPY]]
// CHECK-NEXT: return %[[COPY]], %arg0
func.func @entry(%x: memref<4xf32>) -> (memref<4xf32> {scons_mlir.state = "s"}, memref<4xf32>) {
  return %x, %x : memref<4xf32>, memref<4xf32>
}
