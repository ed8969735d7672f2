// Makes one op of two products and the softmax between them.
// PASSES: linalg-generalize-named-ops; kernels.attention:FuseAttention(); canonicalize

// CHECK-LABEL: @attention
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<16x4xf32>)
// CHECK: } {scons_mlir.attention}
// CHECK-NOT: tensor<16x9xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#fold = {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
#each = {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
!scores = tensor<16x9xf32>
!rows = tensor<16xf32>
func.func @attention(%q: tensor<16x4xf32>, %k: tensor<4x9xf32>, %v: tensor<9x4xf32>) -> tensor<16x4xf32> {
  %no_dots = arith.constant dense<0.0> : !scores
  %lowest = arith.constant dense<0xFF800000> : !rows
  %zeros = arith.constant dense<0.0> : !rows
  %nothing = arith.constant dense<0.0> : tensor<16x4xf32>
  %room = tensor.empty() : !scores
  %dots = linalg.matmul ins(%q, %k : tensor<16x4xf32>, tensor<4x9xf32>) outs(%no_dots : !scores) -> !scores
  %peaks = linalg.generic #fold ins(%dots : !scores) outs(%lowest : !rows) {
  ^bb0(%x: f32, %peak: f32):
    %0 = arith.maximumf %x, %peak : f32
    linalg.yield %0 : f32
  } -> !rows
  %powers = linalg.generic #each ins(%dots, %peaks : !scores, !rows) outs(%room : !scores) {
  ^bb0(%x: f32, %peak: f32, %_: f32):
    %0 = arith.subf %x, %peak : f32
    %1 = math.exp %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %totals = linalg.generic #fold ins(%powers : !scores) outs(%zeros : !rows) {
  ^bb0(%x: f32, %total: f32):
    %0 = arith.addf %x, %total : f32
    linalg.yield %0 : f32
  } -> !rows
  %shares = linalg.generic #each ins(%powers, %totals : !scores, !rows) outs(%room : !scores) {
  ^bb0(%x: f32, %total: f32, %_: f32):
    %0 = arith.divf %x, %total : f32
    linalg.yield %0 : f32
  } -> !scores
  %mixed = linalg.matmul ins(%shares, %v : !scores, tensor<9x4xf32>) outs(%nothing : tensor<16x4xf32>) -> tensor<16x4xf32>
  return %mixed : tensor<16x4xf32>
}
