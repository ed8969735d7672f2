!matrix = tensor<${SZ1}x${SZ2}x${FLOAT_TYPE}>

// The softmax of each of SZ1 rows of SZ2 elements.
func.func @softmax(%x: !matrix) -> !matrix {
  %empty = tensor.empty() : !matrix
  %y = linalg.softmax dimension(1) ins(%x : !matrix) outs(%empty : !matrix) -> !matrix
  return %y : !matrix
}
