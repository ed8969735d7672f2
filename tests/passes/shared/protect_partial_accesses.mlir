// Keeps upstream's passes from assuming that a generic touches all of each operand.
// PASSES: passes.partial:protect_partial_accesses

// Only the diagonal is set, so the body now uses the old elements.
// CHECK-LABEL: @diagonal
// CHECK: iterator_types = ["reduction"]
// CHECK: %[[KEPT:.*]] = builtin.unrealized_conversion_cast %arg0, %out
// CHECK-SAME: scons_mlir.keeps_the_rest
// CHECK-NEXT: linalg.yield %[[KEPT]]
func.func @diagonal(%x: f32, %y: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      outs(%y : tensor<4x4xf32>) {
  ^bb0(%old: f32):
    linalg.yield %x : f32
  } -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

// With one tap, the window reaches elements 0 to 6 of 9. The image is cut to those.
// CHECK-LABEL: @one_tap
// CHECK: %[[USED:.*]] = tensor.extract_slice %arg0[0] [%[[SIZE:.*]]] [1]
// CHECK: linalg.generic {{.*}} ins(%[[USED]], %arg1 :
#maps = [affine_map<(i, k) -> (i - k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>]
func.func @one_tap(%x: tensor<9xf32>, %w: tensor<1xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "reduction"]}
      ins(%x, %w : tensor<9xf32>, tensor<1xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %1 = arith.addf %a, %sum : f32
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// It has no loop of 1, and it writes every element.
// CHECK-LABEL: @repeat
// CHECK-NEXT: linalg.generic {{.*}} ["parallel"]} ins(%arg0 :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: linalg.yield %in
#maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>]
func.func @repeat(%x: tensor<4xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<8xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// CHECK-LABEL: @open_output_of_one
// CHECK: %[[ONE:.*]] = tensor.cast %arg2 : tensor<?xf32> to tensor<1xf32>
// CHECK: linalg.generic {{.*}} outs(%[[ONE]] :
// CHECK: tensor.cast %{{.*}} : tensor<1xf32> to tensor<?xf32>
#maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i mod 2)>, affine_map<(i) -> (i)>]
func.func @open_output_of_one(%x: tensor<1xf32>, %w: tensor<?xf32>, %y: tensor<?xf32>)
    -> tensor<?xf32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel"]}
      ins(%x, %w : tensor<1xf32>, tensor<?xf32>) outs(%y : tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %1 = arith.addf %a, %b : f32
    linalg.yield %1 : f32
  } -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
