// Turns the calls that stand for scattered accesses into loads and stores on the output's buffer.
// PASSES: sparse.scatter:resolve_output_accesses; canonicalize

// Element 7 of a 2x5 buffer is at [1, 2].
// CHECK-LABEL: @scatter
// CHECK: %[[OLD:.*]] = memref.load %arg0[%c1, %c2]
// CHECK: %[[NEW:.*]] = arith.addf %[[OLD]], %[[OLD]]
// CHECK: memref.store %[[NEW]], %arg0[%c1, %c2]
// CHECK: emitc.call_opaque "another"(%[[NEW]])
func.func @scatter(%y: memref<2x5xf32>) {
  %at = arith.constant 7 : index
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                  iterator_types = ["reduction", "reduction"]} outs(%y : memref<2x5xf32>) {
  ^bb0(%element: f32):
    %old = emitc.call_opaque "scons_mlir.load_output"(%at) : (index) -> f32
    %new = arith.addf %old, %old : f32
    emitc.call_opaque "scons_mlir.store_output"(%new, %at) : (f32, index) -> ()
    emitc.call_opaque "another"(%new) : (f32) -> ()
    linalg.yield %element : f32
  }
  return
}
