#rows = affine_map<(i, j) -> (i, j)>
#columns = affine_map<(i, j) -> (j)>

// tanh(x W + b) times a constant, for any batch.
func.func @forward(%x: tensor<?x5xf64>, %w: tensor<5x20xf64> {scons_mlir.weight = "layer.w"},
                   %b: tensor<20xf64> {scons_mlir.weight = "layer \"b\""}) -> tensor<?x20xf64> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %scales = arith.constant dense<SCALES> : tensor<20xf64>
  %batch = tensor.dim %x, %c0 : tensor<?x5xf64>
  %empty = tensor.empty(%batch) : tensor<?x20xf64>
  %zeros = linalg.fill ins(%zero : f64) outs(%empty : tensor<?x20xf64>) -> tensor<?x20xf64>
  %product = linalg.matmul ins(%x, %w : tensor<?x5xf64>, tensor<5x20xf64>) outs(%zeros : tensor<?x20xf64>) -> tensor<?x20xf64>
  %y = linalg.generic {indexing_maps = [#rows, #columns, #columns, #rows], iterator_types = ["parallel", "parallel"]}
      ins(%product, %b, %scales : tensor<?x20xf64>, tensor<20xf64>, tensor<20xf64>) outs(%empty : tensor<?x20xf64>) {
  ^bb0(%sum: f64, %bias: f64, %scale: f64, %out: f64):
    %biased = arith.addf %sum, %bias : f64
    %bounded = math.tanh %biased : f64
    %scaled = arith.mulf %bounded, %scale : f64
    linalg.yield %scaled : f64
  } -> tensor<?x20xf64>
  return %y : tensor<?x20xf64>
}

// Adds the dot product of x and a large constant to a running total.
func.func @tally(%x: tensor<4096xf32>, %total: tensor<f32> {scons_mlir.state = "total"})
    -> (tensor<f32>, tensor<f32> {scons_mlir.state = "total"}) {
  %table = arith.constant dense<TABLE> : tensor<4096xf32>
  %new = linalg.dot ins(%x, %table : tensor<4096xf32>, tensor<4096xf32>) outs(%total : tensor<f32>) -> tensor<f32>
  %negated = arith.negf %new : tensor<f32>
  return %negated, %new : tensor<f32>, tensor<f32>
}

func.func @rows(%x: tensor<?x?xf32>) -> (tensor<?x?xf32>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %height = tensor.dim %x, %c0 : tensor<?x?xf32>
  %width = tensor.dim %x, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%height, %width) : tensor<?x?xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x?xf32>) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y, %height : tensor<?x?xf32>, index
}

func.func @exponentials(%x: tensor<?xf32>, %y: tensor<?xf64>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf64>, tensor<?xf64>) {
  %0 = math.exp %x : tensor<?xf32>
  %1 = math.tanh %x : tensor<?xf32>
  %2 = math.exp %y : tensor<?xf64>
  %3 = math.tanh %y : tensor<?xf64>
  return %0, %1, %2, %3 : tensor<?xf32>, tensor<?xf32>, tensor<?xf64>, tensor<?xf64>
}

func.func @halves(%x: tensor<?xf64>, %y: tensor<?xf16>) -> (tensor<?xf16>, tensor<?xf32>) {
  %0 = arith.truncf %x : tensor<?xf64> to tensor<?xf16>
  %1 = arith.extf %y : tensor<?xf16> to tensor<?xf32>
  return %0, %1 : tensor<?xf16>, tensor<?xf32>
}

func.func @integers(%a: i64, %b: i64, %n: index) -> (i64, i64, i64, i64, i64, index, i1, i64) {
  %sum = arith.addi %a, %b : i64
  %low, %high = arith.mulsi_extended %a, %b : i64
  %same, %unsigned = arith.mului_extended %a, %b : i64
  %quotient = arith.divui %a, %b : i64
  %three = index.constant 3
  %third = index.floordivs %n, %three
  %below = index.cmp ult(%n, %three)
  %last = arith.constant 63 : i64
  %small = arith.constant 1073741824 : i64
  %places = arith.andi %a, %last : i64
  %shifted = arith.shrsi %small, %places : i64
  return %sum, %low, %high, %unsigned, %quotient, %third, %below, %shifted
      : i64, i64, i64, i64, i64, index, i1, i64
}
