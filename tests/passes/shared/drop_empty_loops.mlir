// Removes the copies and generics on buffers that have a loop of length 0.
// PASSES: linalg-generalize-named-ops; passes.empty:drop_empty_loops

// CHECK-LABEL: @nothing_to_do
// CHECK-NEXT: return
func.func @nothing_to_do(%a: memref<2x0xf32>, %b: memref<0x2xf32>, %c: memref<2x2xf32>,
                         %d: memref<2x0xf32>) {
  linalg.matmul ins(%a, %b : memref<2x0xf32>, memref<0x2xf32>) outs(%c : memref<2x2xf32>)
  memref.copy %a, %d : memref<2x0xf32> to memref<2x0xf32>
  return
}

// CHECK-LABEL: @perhaps_empty
// CHECK-NEXT: memref.copy %arg0, %arg1
// CHECK-NEXT: linalg.generic
func.func @perhaps_empty(%x: memref<?xf32>, %y: memref<?xf32>) {
  memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  linalg.exp ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  return
}
