// Renames the model's functions, and gives the public ones the interface that the runtime calls.
// PASSES: backends.reference.wrappers:wrap_entries

// The state's next value is copied back to the caller's buffer.
// CHECK-LABEL: func.func @model.step(
// CHECK: %[[NEXT:.*]] = call @model.next()
// CHECK-LABEL: func.func private @model.next(
// CHECK-LABEL: func.func @entry.step(
// CHECK: %[[NEXT:.*]] = call @model.step(%[[STATE:.*]]) :
// CHECK-NEXT: memref.copy %[[NEXT]], %[[STATE]]
// CHECK-NOT: @entry.next
// CHECK: func.func @sconsMlirCall(
func.func @step(%s: memref<4xf32> {scons_mlir.state = "s"})
    -> (memref<4xf32> {scons_mlir.state = "s"}) {
  %0 = call @next() : () -> memref<4xf32>
  return %0 : memref<4xf32>
}
func.func private @next() -> memref<4xf32> {
  %0 = memref.alloc() : memref<4xf32>
  return %0 : memref<4xf32>
}

// -----

// ERROR: @step returns state "s" but does not take it
func.func @step(%x: memref<4xf32>) -> (memref<4xf32> {scons_mlir.state = "s"}) {
  return %x : memref<4xf32>
}

// -----

// ERROR: the model has no public function
func.func private @hidden() {
  return
}
