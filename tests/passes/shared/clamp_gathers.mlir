// Clamps the indices of each lookup in a linalg op to its table.
// PASSES: passes.gathers:clamp_gathers

// CHECK-LABEL: @lookup
// CHECK: %[[BELOW:.*]] = arith.minsi %arg1, %c9
// CHECK: %[[INSIDE:.*]] = arith.maxsi %[[BELOW]], %c0
// CHECK: tensor.extract %arg0[%[[INSIDE]]]
func.func @lookup(%table: tensor<10xf32>, %at: index, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%y : tensor<4xf32>) {
  ^bb0(%old: f32):
    %1 = tensor.extract %table[%at] : tensor<10xf32>
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @on_the_host
// CHECK-NEXT: tensor.extract %arg0[%arg1]
func.func @on_the_host(%table: tensor<10xf32>, %at: index) -> f32 {
  %0 = tensor.extract %table[%at] : tensor<10xf32>
  return %0 : f32
}

// -----

// No clamping helps if the table is empty, so the host checks for that.
// CHECK-LABEL: @open_table
// CHECK: cf.assert {{.*}} "a lookup's table is empty"
// CHECK: %[[LAST:.*]] = arith.subi %{{.*}}, %c1
// CHECK: linalg.generic
// CHECK: arith.minsi %in, %[[LAST]]
#each = affine_map<(i) -> (i)>
func.func @open_table(%table: tensor<?xf32>, %at: tensor<4xindex>, %y: tensor<4xf32>)
    -> tensor<4xf32> {
  %0 = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%at : tensor<4xindex>) outs(%y : tensor<4xf32>) {
  ^bb0(%i: index, %old: f32):
    %1 = tensor.extract %table[%i] : tensor<?xf32>
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
