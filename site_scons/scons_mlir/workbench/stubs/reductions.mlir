// The sum of a vector.
func.func @reduction_1d_static(%x: tensor<${SZ1}x${TYPE}>) -> tensor<${SUM_TYPE}> {
  %zero = arith.constant ${ZERO} : ${SUM_TYPE}
  %empty = tensor.empty() : tensor<${SUM_TYPE}>
  %zeros = linalg.fill ins(%zero : ${SUM_TYPE}) outs(%empty : tensor<${SUM_TYPE}>)
      -> tensor<${SUM_TYPE}>
  %sum = linalg.reduce ins(%x : tensor<${SZ1}x${TYPE}>) outs(%zeros : tensor<${SUM_TYPE}>)
      dimensions = [0] (%element: ${TYPE}, %so_far: ${SUM_TYPE}) {
    %term = ${WIDEN_OP} %element : ${TYPE} to ${SUM_TYPE}
    %next = ${ADD_OP} %so_far, %term : ${SUM_TYPE}
    linalg.yield %next : ${SUM_TYPE}
  }
  return %sum : tensor<${SUM_TYPE}>
}

!matrix = tensor<${SZ1}x${SZ2}x${TYPE}>
!row_sums = tensor<${SZ1}x${SUM_TYPE}>

// The sum of each of SZ1 rows of SZ2 elements.
func.func @reduction_2d_static(%x: !matrix) -> !row_sums {
  %zero = arith.constant ${ZERO} : ${SUM_TYPE}
  %empty = tensor.empty() : !row_sums
  %zeros = linalg.fill ins(%zero : ${SUM_TYPE}) outs(%empty : !row_sums) -> !row_sums
  %sums = linalg.reduce ins(%x : !matrix) outs(%zeros : !row_sums)
      dimensions = [1] (%element: ${TYPE}, %so_far: ${SUM_TYPE}) {
    %term = ${WIDEN_OP} %element : ${TYPE} to ${SUM_TYPE}
    %next = ${ADD_OP} %so_far, %term : ${SUM_TYPE}
    linalg.yield %next : ${SUM_TYPE}
  }
  return %sums : !row_sums
}

!cube = tensor<${SZ1}x${SZ2}x${SZ3}x${TYPE}>
!plane = tensor<${SZ1}x${SZ2}x${SUM_TYPE}>

// The sums along the last of three axes.
func.func @reduction_3d_static(%x: !cube) -> !plane {
  %zero = arith.constant ${ZERO} : ${SUM_TYPE}
  %empty = tensor.empty() : !plane
  %zeros = linalg.fill ins(%zero : ${SUM_TYPE}) outs(%empty : !plane) -> !plane
  %sums = linalg.reduce ins(%x : !cube) outs(%zeros : !plane)
      dimensions = [2] (%element: ${TYPE}, %so_far: ${SUM_TYPE}) {
    %term = ${WIDEN_OP} %element : ${TYPE} to ${SUM_TYPE}
    %next = ${ADD_OP} %so_far, %term : ${SUM_TYPE}
    linalg.yield %next : ${SUM_TYPE}
  }
  return %sums : !plane
}
