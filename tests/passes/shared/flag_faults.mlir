// Moves a linalg op's asserts into a reduction that has only the loops which they need.
// PASSES: passes.preconditions:state_preconditions; passes.faults:flag_faults; canonicalize

// CHECK: %[[FLAG:.*]] = linalg.generic {{.*}} ["reduction"]} ins(%arg1 : tensor<3xindex>)
// CHECK: arith.minui
// CHECK: linalg.generic {{.*}} ["parallel", "parallel"]
// CHECK-NOT: cf.assert
// CHECK: %[[CODE:.*]] = tensor.extract %[[FLAG]][]
// CHECK-NEXT: %[[GOOD:.*]] = arith.cmpi ne, %[[CODE]], %c0_i32
// CHECK-NEXT: cf.assert %[[GOOD]], "an index lies outside
#rows = affine_map<(i, j) -> (i)>
#both = affine_map<(i, j) -> (i, j)>
func.func @embed(%table: tensor<5x8xf32>, %ids: tensor<3xindex>, %y: tensor<3x8xf32>)
    -> tensor<3x8xf32> {
  %0 = linalg.generic {indexing_maps = [#rows, #both], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xindex>) outs(%y : tensor<3x8xf32>) {
  ^bb0(%id: index, %old: f32):
    %j = linalg.index 1 : index
    %1 = tensor.extract %table[%id, %j] : tensor<5x8xf32>
    linalg.yield %1 : f32
  } -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}
