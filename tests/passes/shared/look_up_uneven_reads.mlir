// Turns a read through a map that tiling would get wrong into a lookup.
// PASSES: passes.uneven_maps:look_up_uneven_reads

// CHECK: (d0, d1) -> (0, d1)
// CHECK: (d0, d1) -> (d0 * 2 + d1)
// CHECK: %[[ROW:.*]] = affine.apply
// CHECK: %[[X:.*]] = tensor.extract %arg0[%[[ROW]],
// CHECK: arith.addf %[[X]], %in_0
#maps = [affine_map<(i, j) -> (i mod 5, j)>, affine_map<(i, j) -> (i * 2 + j)>,
         affine_map<(i, j) -> (i, j)>]
func.func @f(%x: tensor<5x2xf32>, %w: tensor<?xf32>, %y: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel"]}
      ins(%x, %w : tensor<5x2xf32>, tensor<?xf32>) outs(%y : tensor<?x2xf32>) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %1 = arith.addf %a, %b : f32
    linalg.yield %1 : f32
  } -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}
