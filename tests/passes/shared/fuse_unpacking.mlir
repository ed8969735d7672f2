// Makes the unpacking of quantised weights a prologue of the product that reads them.
// PASSES: linalg-generalize-named-ops; passes.unpacking:FuseUnpacking(most_rows=8); canonicalize

// The sum is split as the weights' groups are.
// CHECK-LABEL: @few_rows
// CHECK: %[[X:.*]] = tensor.expand_shape %arg0 {{.*}} into tensor<4x2x32xf32>
// CHECK-NEXT: linalg.generic {{.*}} ins(%[[X]], %arg1, %arg2 :
// CHECK: arith.sitofp
// CHECK-NOT: linalg.generic
// CHECK-LABEL: @many_rows
// CHECK: %[[FLOATS:.*]] = tensor.collapse_shape
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[FLOATS]] :
#unpack = [affine_map<(n, g, t) -> (n, g, t)>, affine_map<(n, g, t) -> (n, g)>,
           affine_map<(n, g, t) -> (n, g, t)>]
#product = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
            affine_map<(m, n, k) -> (m, n)>]

func.func @few_rows(%x: tensor<4x64xf32>, %q: tensor<6x2x32xi8> {scons_mlir.weight = "q"},
    %s: tensor<6x2xf32> {scons_mlir.weight = "s"}, %y: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %empty = tensor.empty() : tensor<6x2x32xf32>
  %groups = linalg.generic {indexing_maps = #unpack, iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%q, %s : tensor<6x2x32xi8>, tensor<6x2xf32>) outs(%empty : tensor<6x2x32xf32>) {
  ^bb0(%integer: i8, %scale: f32, %_: f32):
    %0 = arith.sitofp %integer : i8 to f32
    %1 = arith.mulf %0, %scale : f32
    linalg.yield %1 : f32
  } -> tensor<6x2x32xf32>
  %w = tensor.collapse_shape %groups [[0], [1, 2]] : tensor<6x2x32xf32> into tensor<6x64xf32>
  %result = linalg.matmul indexing_maps = #product
      ins(%x, %w : tensor<4x64xf32>, tensor<6x64xf32>) outs(%y : tensor<4x6xf32>) -> tensor<4x6xf32>
  return %result : tensor<4x6xf32>
}

func.func @many_rows(%x: tensor<9x64xf32>, %q: tensor<6x2x32xi8> {scons_mlir.weight = "q"},
    %s: tensor<6x2xf32> {scons_mlir.weight = "s"}, %y: tensor<9x6xf32>) -> tensor<9x6xf32> {
  %empty = tensor.empty() : tensor<6x2x32xf32>
  %groups = linalg.generic {indexing_maps = #unpack, iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%q, %s : tensor<6x2x32xi8>, tensor<6x2xf32>) outs(%empty : tensor<6x2x32xf32>) {
  ^bb0(%integer: i8, %scale: f32, %_: f32):
    %0 = arith.sitofp %integer : i8 to f32
    %1 = arith.mulf %0, %scale : f32
    linalg.yield %1 : f32
  } -> tensor<6x2x32xf32>
  %w = tensor.collapse_shape %groups [[0], [1, 2]] : tensor<6x2x32xf32> into tensor<6x64xf32>
  %result = linalg.matmul indexing_maps = #product
      ins(%x, %w : tensor<9x64xf32>, tensor<6x64xf32>) outs(%y : tensor<9x6xf32>) -> tensor<9x6xf32>
  return %result : tensor<9x6xf32>
}
