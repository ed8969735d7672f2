// A map that subtracts a loop of size 1. Folding that loop away leaves an axis that is too long.
func.func @subunit(%a0: tensor<9xf32>, %a1: tensor<1xf32>) -> (tensor<5xf32>) {
  %v1 = arith.constant 0.0 : f32
  %v2 = tensor.empty() : tensor<5xf32>
  %v3 = linalg.fill ins(%v1 : f32) outs(%v2 : tensor<5xf32>) -> tensor<5xf32>
  %v4 = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i-k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%a0, %a1 : tensor<9xf32>, tensor<1xf32>) outs(%v3 : tensor<5xf32>) {
  ^bb0(%x0: f32, %x1: f32, %o: f32):
    %m = arith.mulf %x0, %x1 : f32
    %s = arith.addf %o, %m : f32
    linalg.yield %s : f32
  } -> tensor<5xf32>
  return %v4 : tensor<5xf32>
}
