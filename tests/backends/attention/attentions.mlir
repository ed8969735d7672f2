// Attention as TOSA and linalg spell it. test_attention.py has the same in NumPy.

// Three heads in one batch axis, and a mask for all of them.
func.func @tosa(%q: tensor<6x20x8xf32>, %k: tensor<6x8x37xf32>, %v: tensor<6x37x8xf32>,
                %mask: tensor<2x1x20x37xf32>) -> tensor<6x20x8xf32> {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %apart = tosa.const_shape {values = dense<[2, 3, 20, 37]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %joined = tosa.const_shape {values = dense<[6, 20, 37]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %dots = tosa.matmul %q, %k, %zero, %zero
      : (tensor<6x20x8xf32>, tensor<6x8x37xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<6x20x37xf32>
  %heads = tosa.reshape %dots, %apart : (tensor<6x20x37xf32>, !tosa.shape<4>) -> tensor<2x3x20x37xf32>
  %scores = tosa.add %heads, %mask : (tensor<2x3x20x37xf32>, tensor<2x1x20x37xf32>) -> tensor<2x3x20x37xf32>
  %peaks = tosa.reduce_max %scores {axis = 3 : i32} : (tensor<2x3x20x37xf32>) -> tensor<2x3x20x1xf32>
  %below = tosa.sub %scores, %peaks : (tensor<2x3x20x37xf32>, tensor<2x3x20x1xf32>) -> tensor<2x3x20x37xf32>
  %powers = tosa.exp %below : (tensor<2x3x20x37xf32>) -> tensor<2x3x20x37xf32>
  %totals = tosa.reduce_sum %powers {axis = 3 : i32} : (tensor<2x3x20x37xf32>) -> tensor<2x3x20x1xf32>
  %inverse = tosa.reciprocal %totals : (tensor<2x3x20x1xf32>) -> tensor<2x3x20x1xf32>
  %shares = tosa.mul %powers, %inverse, %shift
      : (tensor<2x3x20x37xf32>, tensor<2x3x20x1xf32>, tensor<1xi8>) -> tensor<2x3x20x37xf32>
  %flat = tosa.reshape %shares, %joined : (tensor<2x3x20x37xf32>, !tosa.shape<3>) -> tensor<6x20x37xf32>
  %mixed = tosa.matmul %flat, %v, %zero, %zero
      : (tensor<6x20x37xf32>, tensor<6x37x8xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<6x20x8xf32>
  return %mixed : tensor<6x20x8xf32>
}

// No check in the model ties the keys' length to the values'.
func.func @linalg(%q: tensor<?x4xf32>, %k: tensor<4x?xf32>, %v: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %q, %c0 : tensor<?x4xf32>
  %n = tensor.dim %k, %c1 : tensor<4x?xf32>
  %square = tensor.empty(%m, %n) : tensor<?x?xf32>
  %no_dots = linalg.fill ins(%zero : f32) outs(%square : tensor<?x?xf32>) -> tensor<?x?xf32>
  %dots = linalg.matmul ins(%q, %k : tensor<?x4xf32>, tensor<4x?xf32>)
      outs(%no_dots : tensor<?x?xf32>) -> tensor<?x?xf32>
  %shares = linalg.softmax dimension(1) ins(%dots : tensor<?x?xf32>)
      outs(%square : tensor<?x?xf32>) -> tensor<?x?xf32>
  %rows = tensor.empty(%m) : tensor<?x5xf32>
  %nothing = linalg.fill ins(%zero : f32) outs(%rows : tensor<?x5xf32>) -> tensor<?x5xf32>
  %mixed = linalg.matmul ins(%shares, %v : tensor<?x?xf32>, tensor<?x5xf32>)
      outs(%nothing : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %mixed : tensor<?x5xf32>
}
