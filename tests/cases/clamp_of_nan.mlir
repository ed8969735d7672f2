// ptxas folds its own minimum and maximum with 1 and 0 into one instruction, which makes 0 of NaN.
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %one = arith.constant dense<1.0> : tensor<4xf32>
  %low = arith.minnumf %x, %one : tensor<4xf32>
  %clamped = arith.maxnumf %low, %zero : tensor<4xf32>
  return %clamped : tensor<4xf32>
}
