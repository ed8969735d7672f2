// Bufferization casts these views to contiguous buffers, although their rows have gaps.
func.func @f(%x: tensor<?x?xf32>, %y: tensor<4x8xf32>) -> (tensor<?x?xf32>, tensor<2x?xf32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %x2 = arith.addf %x, %x : tensor<?x?xf32>
  %y2 = arith.addf %y, %y : tensor<4x8xf32>
  %a = tensor.extract_slice %x2[0, 0] [%rows, %rows] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
  %b = tensor.extract_slice %y2[0, 0] [2, %rows] [1, 1] : tensor<4x8xf32> to tensor<2x?xf32>
  return %a, %b : tensor<?x?xf32>, tensor<2x?xf32>
}
