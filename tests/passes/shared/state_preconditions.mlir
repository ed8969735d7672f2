// Asserts that a lookup's indices are inside its table, unless they must be.
// PASSES: passes.preconditions:state_preconditions

// CHECK-NOT: cf.assert
// CHECK: linalg.generic
// CHECK: %[[INSIDE:.*]] = arith.cmpi ult, %in, %c5
// CHECK-NEXT: cf.assert %[[INSIDE]], "an index lies outside
// CHECK-NEXT: linalg.yield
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

// -----

// The host checks the loop against the table's open size.
// CHECK: cf.assert
// CHECK: linalg.generic
// CHECK: cf.assert
// CHECK-NOT: cf.assert
#rows = affine_map<(i, j) -> (i)>
#both = affine_map<(i, j) -> (i, j)>
func.func @embed(%table: tensor<5x?xf32>, %ids: tensor<3xindex>, %y: tensor<3x8xf32>)
    -> tensor<3x8xf32> {
  %0 = linalg.generic {indexing_maps = [#rows, #both], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xindex>) outs(%y : tensor<3x8xf32>) {
  ^bb0(%id: index, %old: f32):
    %j = linalg.index 1 : index
    %1 = tensor.extract %table[%id, %j] : tensor<5x?xf32>
    linalg.yield %1 : f32
  } -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}
