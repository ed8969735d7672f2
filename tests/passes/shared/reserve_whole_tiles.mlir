// Gives a tile that may be short the room of a whole one, on the stack.
// PASSES: kernels.short_tiles:reserve_whole_tiles

// CHECK-LABEL: @last_tile
// CHECK: %[[TILE:.*]] = memref.alloca() : memref<8xf32>
// CHECK-NEXT: memref.store %arg1, %[[TILE]][%arg0]
func.func @last_tile(%at: index, %x: f32) {
  %size = affine.min affine_map<(i) -> (30 - i, 8)>(%at)
  %tile = memref.alloc(%size) : memref<?xf32>
  memref.store %x, %tile[%at] : memref<?xf32>
  return
}

// -----

// ERROR: the schedule of unbounded leaves a temporary of
func.func @unbounded(%size: index) {
  %tile = memref.alloc(%size) : memref<?xf32>
  return
}

// -----

// ERROR: Tile the result to at most 65536 bytes
func.func @too_large() {
  %tile = memref.alloc() : memref<16385xf32>
  return
}
