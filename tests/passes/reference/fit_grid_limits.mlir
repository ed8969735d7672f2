// Maps parallel loops to the grid so that only x gets one that may pass 65,535.
// PASSES: convert-linalg-to-parallel-loops; backends.reference.launches:fit_grid_limits

// The first long loop takes x, the short one y, and the second long one no axis.
// CHECK-LABEL: @long_loops
// CHECK: mapping = [#gpu.loop_dim_map<processor = block_y
// CHECK-SAME: processor = block_x
// CHECK-SAME: processor = sequential
func.func @long_loops(%x: f32, %y: memref<65535x65536x?xf32>) {
  linalg.fill ins(%x : f32) outs(%y : memref<65535x65536x?xf32>)
  return
}

// CHECK-LABEL: @needs_the_host
// CHECK-NOT: mapping
func.func @needs_the_host(%n: index) {
  scf.parallel (%i) = (%n) to (%n) step (%n) {
    vector.print %i : index
  }
  return
}
