// Computes a convolution of width 3 with six products for every four results.
// PASSES: linalg-generalize-named-ops; backends.cpu.winograd:use_winograd

!image = tensor<1x102x32xf32>
!filters = tensor<3x32x32xf32>
!result = tensor<1x100x32xf32>

// CHECK-LABEL: @weight
// CHECK: %[[WEIGHTS:.*]] = linalg.generic {{.*}} %arg1 : tensor<6x3xf32>, {{.*}} : tensor<6x32x32xf32>)
// CHECK: %[[IMAGE:.*]] = linalg.generic {{.*}} %arg0 : tensor<6x6xf32>, {{.*}} : tensor<6x1x25x32xf32>)
// CHECK: %[[PRODUCTS:.*]] = linalg.generic {{.*}} ins(%[[IMAGE]], %[[WEIGHTS]] :
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} %[[PRODUCTS]] : tensor<4x6xf32>, {{.*}} : tensor<1x25x4x32xf32>)
// CHECK: %[[JOINED:.*]] = tensor.collapse_shape %[[SUMS]]
// CHECK: return %[[JOINED]]
func.func @weight(%x: !image, %w: !filters {scons_mlir.weight = "w"}, %y: !result) -> !result {
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : !image, !filters) outs(%y : !result) -> !result
  return %0 : !result
}

// These filters would have to be transformed in every call.
// CHECK-LABEL: @no_weight
// CHECK-NEXT: linalg.generic {{.*}} ins(%arg0, %arg1 :
func.func @no_weight(%x: !image, %w: !filters, %y: !result) -> !result {
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : !image, !filters) outs(%y : !result) -> !result
  return %0 : !result
}

// -----

// The method's matrices are for taps that run forwards.
// CHECK-LABEL: @flipped
// CHECK-NEXT: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK: return %[[SUMS]]
#maps = [affine_map<(i, f, k, c) -> (i - k + 2, c)>, affine_map<(i, f, k, c) -> (k, c, f)>,
         affine_map<(i, f, k, c) -> (i, f)>]
func.func @flipped(%x: tensor<102x32xf32>, %w: tensor<3x32x32xf32> {scons_mlir.weight = "w"},
                   %y: tensor<100x32xf32>) -> tensor<100x32xf32> {
  %0 = linalg.generic {indexing_maps = #maps,
                       iterator_types = ["parallel", "parallel", "reduction", "reduction"]}
      ins(%x, %w : tensor<102x32xf32>, tensor<3x32x32xf32>) outs(%y : tensor<100x32xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %1 = arith.mulf %a, %b : f32
    %2 = arith.addf %sum, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<100x32xf32>
  return %0 : tensor<100x32xf32>
}
