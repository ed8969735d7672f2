!images = tensor<${SZ1}x${SZ2}x${SZ3}x${SZ4}x${TYPE}>
!filters = tensor<${SZ5}x${SZ2}x${SZ6}x${SZ6}x${TYPE}>
!features = tensor<${SZ1}x${SZ5}x${SZ3 - SZ6 + 1}x${SZ4 - SZ6 + 1}x${SUM_TYPE}>

// N C H W F K: N images of C channels, through F filters of KxK, with no padding.
func.func @conv_2d(%images: !images, %filters: !filters) -> !features {
  %zero = arith.constant ${ZERO} : ${SUM_TYPE}
  %empty = tensor.empty() : !features
  %zeros = linalg.fill ins(%zero : ${SUM_TYPE}) outs(%empty : !features) -> !features
  %features = linalg.conv_2d_nchw_fchw ins(%images, %filters : !images, !filters)
      outs(%zeros : !features) -> !features
  return %features : !features
}
