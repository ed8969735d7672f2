// Stores a convolution's result with its channels last, for as long as the next ops allow.
// PASSES: linalg-generalize-named-ops; passes.channels:move_channels_last; cse

// Both ops write 2x6x8. Only the end result is transposed back.
// CHECK-LABEL: @convolution
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 : {{.*}} outs(%{{.*}} : tensor<2x6x8xf32>)
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} ins(%[[SUMS]] : {{.*}} outs(%{{.*}} : tensor<2x6x8xf32>)
// CHECK: %[[BACK:.*]] = linalg.generic {{.*}} ins(%[[EXP]] : {{.*}} outs(%{{.*}} : tensor<2x8x6xf32>)
// CHECK: return %[[BACK]]
!result = tensor<2x8x6xf32>
func.func @convolution(%x: tensor<2x3x8xf32>, %w: tensor<8x3x3xf32>, %y: !result) -> !result {
  %0 = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<2x3x8xf32>, tensor<8x3x3xf32>)
      outs(%y : !result) -> !result
  %1 = linalg.exp ins(%0 : !result) outs(%y : !result) -> !result
  return %1 : !result
}

// -----

// A reader's computed indices move with their axes.
// CHECK: #[[MOVED:.*]] = affine_map<(d0, d1, d2) -> (d0, -(d2 floordiv 2) + 5, d1)>
// CHECK-LABEL: @mirrored_reader
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 : {{.*}} outs(%{{.*}} : tensor<2x6x8xf32>)
// CHECK: indexing_maps = [#[[MOVED]], {{.*}} ins(%[[SUMS]] : {{.*}} outs(%{{.*}} : tensor<2x12x8xf32>)
#maps = [affine_map<(n, c, i) -> (n, c, 5 - i floordiv 2)>, affine_map<(n, c, i) -> (n, c, i)>]
func.func @mirrored_reader(%x: tensor<2x3x8xf32>, %w: tensor<8x3x3xf32>, %y: tensor<2x8x6xf32>,
                           %z: tensor<2x8x12xf32>) -> tensor<2x8x12xf32> {
  %0 = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<2x3x8xf32>, tensor<8x3x3xf32>)
      outs(%y : tensor<2x8x6xf32>) -> tensor<2x8x6xf32>
  %1 = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%0 : tensor<2x8x6xf32>) outs(%z : tensor<2x8x12xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<2x8x12xf32>
  return %1 : tensor<2x8x12xf32>
}

// -----

// Seven channels are too few for a vector.
// CHECK-LABEL: @few_channels
// CHECK-NEXT: %[[SUMS:.*]] = linalg.generic {{.*}} outs(%arg2 : tensor<2x7x6xf32>)
// CHECK: return %[[SUMS]]
!result = tensor<2x7x6xf32>
func.func @few_channels(%x: tensor<2x3x8xf32>, %w: tensor<7x3x3xf32>, %y: !result) -> !result {
  %0 = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<2x3x8xf32>, tensor<7x3x3xf32>)
      outs(%y : !result) -> !result
  return %0 : !result
}
