// What StableHLO allows and JAX does not write.
func.func @main(%x: tensor<6xi32>, %image: tensor<1x1x4xf32>, %index: tensor<i32>)
    -> (tensor<6xi32>, tensor<1x1x3xf32>, tensor<6xi32>, tensor<i64>) {
  // A comparator of no key: a - b > 0.
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %difference = stablehlo.subtract %a, %b : tensor<i32>
    %before = stablehlo.compare GT, %difference, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) : (tensor<6xi32>) -> tensor<6xi32>

  %taps = stablehlo.constant dense<[[[1.0, 10.0]]]> : tensor<1x1x2xf32>
  %flipped = stablehlo.convolution(%image, %taps) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
      window = {reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x1x4xf32>, tensor<1x1x2xf32>) -> tensor<1x1x3xf32>

  %chosen = "stablehlo.case"(%index) ({
    stablehlo.return %x : tensor<6xi32>
  }, {
    %negated = stablehlo.negate %x : tensor<6xi32>
    stablehlo.return %negated : tensor<6xi32>
  }) : (tensor<i32>) -> tensor<6xi32>

  // Its body is wider than its input.
  %start = stablehlo.constant dense<0> : tensor<i32>
  %total = "stablehlo.reduce"(%x, %start) ({
  ^bb0(%a: tensor<i64>, %b: tensor<i64>):
    %sum = stablehlo.add %a, %b : tensor<i64>
    stablehlo.return %sum : tensor<i64>
  }) {dimensions = array<i64: 0>} : (tensor<6xi32>, tensor<i32>) -> tensor<i64>
  return %sorted, %flipped, %chosen, %total
      : tensor<6xi32>, tensor<1x1x3xf32>, tensor<6xi32>, tensor<i64>
}
