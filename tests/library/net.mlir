#each = affine_map<(i, j) -> (i, j)>

// scale * (x @ w), for any number of rows.
func.func @forward(%x: tensor<?x4xf32>, %w: tensor<4x3xf32> {scons_mlir.weight = "w"}, %scale: f32)
    -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%rows) : tensor<?x3xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  %product = linalg.matmul ins(%x, %w : tensor<?x4xf32>, tensor<4x3xf32>)
      outs(%start : tensor<?x3xf32>) -> tensor<?x3xf32>
  %scaled = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%product : tensor<?x3xf32>) outs(%empty : tensor<?x3xf32>) {
  ^bb0(%in: f32, %out: f32):
    %value = arith.mulf %in, %scale : f32
    linalg.yield %value : f32
  } -> tensor<?x3xf32>
  return %scaled : tensor<?x3xf32>
}

// A running total. It has the name of a Python built-in.
func.func @sum(%x: tensor<2xi32>, %state: tensor<3xi32> {scons_mlir.state = "total"})
    -> (tensor<2xi32>, tensor<3xi32> {scons_mlir.state = "total"}) {
  %before = tensor.extract_slice %state[0] [2] [1] : tensor<3xi32> to tensor<2xi32>
  %total = arith.addi %x, %before : tensor<2xi32>
  %next = tensor.insert_slice %total into %state[0] [2] [1] : tensor<2xi32> into tensor<3xi32>
  return %total, %next : tensor<2xi32>, tensor<3xi32>
}

// It has the name of one of the library's own functions.
func.func @close(%n: index) -> i64 {
  %c9 = arith.constant 9 : index
  %fits = arith.cmpi sle, %n, %c9 : index
  cf.assert %fits, "n is over 9"
  %result = arith.index_cast %n : index to i64
  return %result : i64
}
