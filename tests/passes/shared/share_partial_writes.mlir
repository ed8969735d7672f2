// Threads share the loops that the written element determines.
// PASSES: backends.scheduling:SharePartialWrites(Threads.MANY); canonicalize

// Windows of three that start two apart overlap, and those of two do not.
// CHECK-LABEL: @overlapping
// CHECK: scf.forall (%{{.*}}) in (4000)
// CHECK-COUNT-2: scf.for
// CHECK-LABEL: @apart
// CHECK: scf.forall (%{{.*}}) in (4000, 3, 2)
#loops = ["reduction", "reduction", "reduction"]
#maps = [affine_map<(b, i, j) -> (b, i, j)>, affine_map<(b, i, j) -> (b, i * 2 + j)>]
!out = tensor<4000x7xf32>
func.func @overlapping(%a: memref<4000x3x3xf32>, %b: memref<4000x7xf32>)
    attributes {scons_mlir.schedule = "plain"} {
  %x = bufferization.to_tensor %a restrict : memref<4000x3x3xf32> to tensor<4000x3x3xf32>
  %y = bufferization.to_tensor %b restrict writable : memref<4000x7xf32> to !out
  %r = linalg.generic {indexing_maps = #maps, iterator_types = #loops}
      ins(%x : tensor<4000x3x3xf32>) outs(%y : !out) attrs = {role = "finish"} {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> !out
  bufferization.materialize_in_destination %r in writable %b : (!out, memref<4000x7xf32>) -> ()
  return
}
func.func @apart(%a: memref<4000x3x2xf32>, %b: memref<4000x7xf32>)
    attributes {scons_mlir.schedule = "plain"} {
  %x = bufferization.to_tensor %a restrict : memref<4000x3x2xf32> to tensor<4000x3x2xf32>
  %y = bufferization.to_tensor %b restrict writable : memref<4000x7xf32> to !out
  %r = linalg.generic {indexing_maps = #maps, iterator_types = #loops}
      ins(%x : tensor<4000x3x2xf32>) outs(%y : !out) attrs = {role = "finish"} {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> !out
  bufferization.materialize_in_destination %r in writable %b : (!out, memref<4000x7xf32>) -> ()
  return
}
