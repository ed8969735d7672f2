!a = tensor<${SZ1}x${SZ3}x${TYPE}>
!b = tensor<${SZ3}x${SZ2}x${TYPE}>
!c = tensor<${SZ1}x${SZ2}x${SUM_TYPE}>

// M N K: the product of an MxK and a KxN matrix.
func.func @matmul(%a: !a, %b: !b) -> !c {
  %zero = arith.constant ${ZERO} : ${SUM_TYPE}
  %empty = tensor.empty() : !c
  %zeros = linalg.fill ins(%zero : ${SUM_TYPE}) outs(%empty : !c) -> !c
  %c = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !c) -> !c
  return %c : !c
}

!matrix = tensor<${SZ1}x${SZ2}x${TYPE}>
!x = tensor<${SZ2}x${TYPE}>
!y = tensor<${SZ1}x${SUM_TYPE}>

// M K: the product of an MxK matrix and a vector.
func.func @matvec(%matrix: !matrix, %x: !x) -> !y {
  %zero = arith.constant ${ZERO} : ${SUM_TYPE}
  %empty = tensor.empty() : !y
  %zeros = linalg.fill ins(%zero : ${SUM_TYPE}) outs(%empty : !y) -> !y
  %y = linalg.matvec ins(%matrix, %x : !matrix, !x) outs(%zeros : !y) -> !y
  return %y : !y
}
