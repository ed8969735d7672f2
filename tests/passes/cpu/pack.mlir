// Packs a product's second operand into panels as wide as a register tile.
// PASSES: linalg-generalize-named-ops; kernels.packing:Pack(Machine(32)); canonicalize

// 32 columns become two panels of 16, each with its 8 rows together.
// CHECK-LABEL: @weight
// CHECK: %[[SPLIT:.*]] = tensor.expand_shape %arg1 {{.*}} into tensor<8x2x16xf32>
// CHECK: %[[PANELS:.*]] = linalg.generic {{.*}} ins(%[[SPLIT]] : {{.*}} outs(%{{.*}} : tensor<2x8x16xf32>)
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%arg0, %[[PANELS]] : {{.*}} outs(%{{.*}} : tensor<4x2x16xf32>)
// CHECK: %[[JOINED:.*]] = tensor.collapse_shape %[[SUMS]]
// CHECK: return %[[JOINED]]
func.func @weight(%x: tensor<4x8xf32>, %w: tensor<8x32xf32> {scons_mlir.weight = "w"},
                  %y: tensor<4x32xf32>) -> tensor<4x32xf32> {
  %0 = linalg.matmul ins(%x, %w : tensor<4x8xf32>, tensor<8x32xf32>)
      outs(%y : tensor<4x32xf32>) -> tensor<4x32xf32>
  return %0 : tensor<4x32xf32>
}

// Four rows do not repay packing on every call.
// CHECK-LABEL: @no_weight
// CHECK-NEXT: linalg.generic {{.*}} ins(%arg0, %arg1 :
func.func @no_weight(%x: tensor<4x8xf32>, %w: tensor<8x32xf32>, %y: tensor<4x32xf32>)
    -> tensor<4x32xf32> {
  %0 = linalg.matmul ins(%x, %w : tensor<4x8xf32>, tensor<8x32xf32>)
      outs(%y : tensor<4x32xf32>) -> tensor<4x32xf32>
  return %0 : tensor<4x32xf32>
}

// -----

// The last panel repeats column 19, and the result is cut back to 20.
// CHECK-LABEL: @short_panel
// CHECK: %[[COLUMN:.*]] = arith.minui %{{.*}}, %c19
// CHECK: tensor.extract %arg1[%{{.*}}, %[[COLUMN]]]
// CHECK: %[[CUT:.*]] = tensor.extract_slice {{.*}} tensor<4x32xf32> to tensor<4x20xf32>
// CHECK: return %[[CUT]]
func.func @short_panel(%x: tensor<4x8xf32>, %w: tensor<8x20xf32> {scons_mlir.weight = "w"},
                       %y: tensor<4x20xf32>) -> tensor<4x20xf32> {
  %0 = linalg.matmul ins(%x, %w : tensor<4x8xf32>, tensor<8x20xf32>)
      outs(%y : tensor<4x20xf32>) -> tensor<4x20xf32>
  return %0 : tensor<4x20xf32>
}

// -----

// The first operand keeps its computed indices, in the loops' new numbers.
// CHECK: #[[LEFT:.*]] = affine_map<(d0, d1, d2, d3) -> (d0 floordiv 2, -d3 + 7)>
// CHECK: indexing_maps = [#[[LEFT]], {{.*}} ins(%arg0, %{{.*}} : tensor<2x8xf32>, tensor<2x8x16xf32>)
#maps = [affine_map<(m, n, k) -> (m floordiv 2, 7 - k)>, affine_map<(m, n, k) -> (k, n)>,
         affine_map<(m, n, k) -> (m, n)>]
func.func @computed(%x: tensor<2x8xf32>, %w: tensor<8x32xf32> {scons_mlir.weight = "w"},
                    %y: tensor<4x32xf32>) -> tensor<4x32xf32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : tensor<2x8xf32>, tensor<8x32xf32>) outs(%y : tensor<4x32xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %1 = arith.mulf %a, %b : f32
    %2 = arith.addf %sum, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<4x32xf32>
  return %0 : tensor<4x32xf32>
}
