#CSR = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
#CSC = #sparse_tensor.encoding<{map = (i, j) -> (j : dense, i : compressed), posWidth = 32, crdWidth = 32}>
#DCSR = #sparse_tensor.encoding<{map = (i, j) -> (i : compressed, j : compressed), posWidth = 16, crdWidth = 8}>
#COO = #sparse_tensor.encoding<{map = (i, j) -> (i : compressed(nonunique), j : singleton)}>
!vector = tensor<?xf64>
!matrix = tensor<?x?xf64>

// y + A x, in each encoding.
func.func @csr(%a: tensor<?x?xf64, #CSR>, %x: !vector, %y: !vector) -> !vector {
  %r = linalg.matvec ins(%a, %x : tensor<?x?xf64, #CSR>, !vector) outs(%y : !vector) -> !vector
  return %r : !vector
}

func.func @csc(%a: tensor<?x?xf64, #CSC>, %x: !vector, %y: !vector) -> !vector {
  %r = linalg.matvec ins(%a, %x : tensor<?x?xf64, #CSC>, !vector) outs(%y : !vector) -> !vector
  return %r : !vector
}

func.func @dcsr(%a: tensor<?x?xf64, #DCSR>, %x: !vector, %y: !vector) -> !vector {
  %r = linalg.matvec ins(%a, %x : tensor<?x?xf64, #DCSR>, !vector) outs(%y : !vector) -> !vector
  return %r : !vector
}

func.func @coo(%a: tensor<?x?xf64, #COO>, %x: !vector, %y: !vector) -> !vector {
  %r = linalg.matvec ins(%a, %x : tensor<?x?xf64, #COO>, !vector) outs(%y : !vector) -> !vector
  return %r : !vector
}

// (x + A x) squared, and x + B x: dense work around sparse work, and a start that is also read.
func.func @products(%a: tensor<?x?xf64, #CSR>, %b: tensor<?x?xf64, #CSC>, %x: !matrix) -> (!matrix, !matrix) {
  %p = linalg.matmul ins(%a, %x : tensor<?x?xf64, #CSR>, !matrix) outs(%x : !matrix) -> !matrix
  %squared = arith.mulf %p, %p : !matrix
  %q = linalg.matmul ins(%b, %x : tensor<?x?xf64, #CSC>, !matrix) outs(%x : !matrix) -> !matrix
  return %squared, %q : !matrix, !matrix
}

// A + B, which walks both at once; B as a dense tensor; and the sum of A's entries.
func.func @sums(%a: tensor<6x6xf32, #CSR>, %b: tensor<6x6xf32, #DCSR>) -> (tensor<6x6xf32>, tensor<6x6xf32>, tensor<f32>) {
  %empty = tensor.empty() : tensor<6x6xf32>
  %both = linalg.add ins(%a, %b : tensor<6x6xf32, #CSR>, tensor<6x6xf32, #DCSR>) outs(%empty : tensor<6x6xf32>) -> tensor<6x6xf32>
  %dense = sparse_tensor.convert %b : tensor<6x6xf32, #DCSR> to tensor<6x6xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.reduce { arith.addf } ins(%a : tensor<6x6xf32, #CSR>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %both, %dense, %total : tensor<6x6xf32>, tensor<6x6xf32>, tensor<f32>
}

// A result of one element, whose loop the later stages remove.
func.func @one_row(%x: tensor<6xi32>, %a: tensor<1x6xi32, #CSC>, %y: tensor<1xi32>) -> tensor<1xi32> {
  %r = linalg.matvec ins(%a, %x : tensor<1x6xi32, #CSC>, tensor<6xi32>) outs(%y : tensor<1xi32>) -> tensor<1xi32>
  return %r : tensor<1xi32>
}
