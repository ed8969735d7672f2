// Lays a depthwise convolution's filters along the channels, if they are weights.
// PASSES: backends.cpu.filters:turn_filters

// CHECK-LABEL: @depthwise
// CHECK: %[[TURNED:.*]] = linalg.generic {{.*}} ins(%arg1 : tensor<8x3xf32>) outs(%{{.*}} : tensor<3x8xf32>)
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[TURNED]] :
#maps = [affine_map<(i, c, k) -> (i + k, c)>, affine_map<(i, c, k) -> (c, k)>, affine_map<(i, c, k) -> (i, c)>]
func.func @depthwise(%x: tensor<12x8xf32>, %w: tensor<8x3xf32> {scons_mlir.weight = "w"},
                     %y: tensor<10x8xf32>) -> tensor<10x8xf32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : tensor<12x8xf32>, tensor<8x3xf32>) outs(%y : tensor<10x8xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %1 = arith.mulf %a, %b : f32
    %2 = arith.addf %sum, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<10x8xf32>
  return %0 : tensor<10x8xf32>
}
