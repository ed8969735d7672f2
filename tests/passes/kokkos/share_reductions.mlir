// Makes a marked reduction an scf.parallel, whose terms threads share.
// PASSES: backends.kokkos.loops:share_reductions; canonicalize

// The terms are reduced from the neutral value, and the start runs after that.
// CHECK-LABEL: @sum
// CHECK: %[[NEUTRAL:\w+]] = arith.constant -0.0
// CHECK: %[[TOTAL:.*]] = scf.parallel (%[[K:.*]]) = {{.*}} init (%[[NEUTRAL]])
// CHECK: %[[TERM:.*]] = memref.load %arg0[%[[K]]]
// CHECK: scf.reduce(%[[TERM]] : f32)
// CHECK: linalg.fill {role = "start"}
// CHECK: %[[START:.*]] = memref.load %arg1[]
// CHECK: %[[SUM:.*]] = arith.addf %[[START]], %[[TOTAL]]
// CHECK: memref.store %[[SUM]], %arg1[]
#maps = [affine_map<(k) -> (k)>, affine_map<(k) -> ()>]
func.func @sum(%x: memref<64xf32>, %y: memref<f32>, %start: f32) {
  linalg.fill {role = "start"} ins(%start : f32) outs(%y : memref<f32>)
  linalg.generic {indexing_maps = #maps, iterator_types = ["reduction"], scons_mlir.shared}
      ins(%x : memref<64xf32>) outs(%y : memref<f32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  }
  return
}

// CHECK-LABEL: @not_marked
// CHECK-NEXT: linalg.reduce
func.func @not_marked(%x: memref<64xf32>, %y: memref<f32>) {
  linalg.reduce { arith.addf } ins(%x : memref<64xf32>) outs(%y : memref<f32>) dimensions = [0]
  return
}

// -----

// ERROR: must be one sum, product, maximum or minimum to a single element
#maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>]
func.func @two_sums(%x: memref<2x64xf32>, %y: memref<2xf32>) {
  linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "reduction"],
                  scons_mlir.shared} ins(%x : memref<2x64xf32>) outs(%y : memref<2xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  }
  return
}
