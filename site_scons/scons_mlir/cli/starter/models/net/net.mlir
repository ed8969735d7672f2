// One dense layer: max(x @ weights + bias, 0).
func.func @forward(%x: tensor<2x4xf32>) -> tensor<2x3xf32> {
  %weights = arith.constant dense<[[1.0, 0.0, -1.0],
                                   [0.5, 2.0, 0.0],
                                   [0.0, -0.5, 1.0],
                                   [0.25, 1.0, 0.5]]> : tensor<4x3xf32>
  %bias = arith.constant dense<[1.0, 0.5, 0.25]> : tensor<3xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x3xf32>

  %empty = tensor.empty() : tensor<2x3xf32>
  %start = linalg.broadcast ins(%bias : tensor<3xf32>) outs(%empty : tensor<2x3xf32>)
      dimensions = [0]
  %sums = linalg.matmul ins(%x, %weights : tensor<2x4xf32>, tensor<4x3xf32>)
      outs(%start : tensor<2x3xf32>) -> tensor<2x3xf32>
  %y = arith.maximumf %sums, %zeros : tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
