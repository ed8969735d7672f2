// Makes a convolution sum along its image's channels last, and stores its filters in that order.
// PASSES: linalg-generalize-named-ops; backends.cuda.products.filters:order_filters

// The taps become loop 2 and the channels loop 3, also within the computed index.
// CHECK: #[[IMAGE:.*]] = affine_map<(d0, d1, d2, d3) -> (d0 - d2 + 2, d3)>
// CHECK-LABEL: @flipped
// CHECK: %[[ORDERED:.*]] = linalg.generic {{.*}} ins(%arg1 : {{.*}} outs(%{{.*}} : tensor<8x3x4xf32>)
// CHECK: indexing_maps = [#[[IMAGE]], {{.*}} ins(%arg0, %[[ORDERED]] :
#maps = [affine_map<(i, f, c, k) -> (i - k + 2, c)>, affine_map<(i, f, c, k) -> (f, c, k)>,
         affine_map<(i, f, c, k) -> (i, f)>]
func.func @flipped(%x: tensor<7x4xf32>, %w: tensor<8x4x3xf32>, %y: tensor<5x8xf32>)
    -> tensor<5x8xf32> {
  %0 = linalg.generic {indexing_maps = #maps,
                       iterator_types = ["parallel", "parallel", "reduction", "reduction"]}
      ins(%x, %w : tensor<7x4xf32>, tensor<8x4x3xf32>) outs(%y : tensor<5x8xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %1 = arith.mulf %a, %b : f32
    %2 = arith.addf %sum, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<5x8xf32>
  return %0 : tensor<5x8xf32>
}

// -----

// CHECK-LABEL: @channels_last_already
// CHECK-NEXT: linalg.generic {{.*}} ins(%arg0, %arg1 :
!result = tensor<1x5x8xf32>
func.func @channels_last_already(%x: tensor<1x7x4xf32>, %w: tensor<3x4x8xf32>, %y: !result)
    -> !result {
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x7x4xf32>, tensor<3x4x8xf32>)
      outs(%y : !result) -> !result
  return %0 : !result
}
