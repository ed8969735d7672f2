// Writes out the strides of a view that splits an axis into several open sizes.
// PASSES: passes.expansions:spell_out_expansions; canonicalize

// CHECK-LABEL: @two_open_sizes
// CHECK: %[[VIEW:.*]] = memref.reinterpret_cast
// CHECK-SAME: sizes: [%arg1, %arg2], strides: [%arg2, 1]
// CHECK: return %[[VIEW]]
func.func @two_open_sizes(%x: memref<?xf32>, %rows: index, %columns: index) -> memref<?x?xf32> {
  %0 = memref.expand_shape %x [[0, 1]] output_shape [%rows, %columns]
      : memref<?xf32> into memref<?x?xf32>
  return %0 : memref<?x?xf32>
}

// CHECK-LABEL: @one_open_size
// CHECK-NEXT: memref.expand_shape %arg0
func.func @one_open_size(%x: memref<?xf32>, %rows: index) -> memref<?x4xf32> {
  %0 = memref.expand_shape %x [[0, 1]] output_shape [%rows, 4] : memref<?xf32> into memref<?x4xf32>
  return %0 : memref<?x4xf32>
}
