#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>

func.func @softmax(%x: tensor<300x50xf32>) -> tensor<300x50xf32> {
  %empty = tensor.empty() : tensor<300x50xf32>
  %r = linalg.softmax dimension(1) ins(%x : tensor<300x50xf32>) outs(%empty : tensor<300x50xf32>)
      -> tensor<300x50xf32>
  return %r : tensor<300x50xf32>
}

func.func @open_softmax(%x: tensor<?x3x?xf32>) -> tensor<?x3x?xf32> {
  %r = linalg.softmax dimension(2) ins(%x : tensor<?x3x?xf32>) outs(%x : tensor<?x3x?xf32>)
      -> tensor<?x3x?xf32>
  return %r : tensor<?x3x?xf32>
}

// Every row needs the sums of all columns, so no block can go on alone.
func.func @centred_columns(%x: tensor<300x200xf32>) -> tensor<300x200xf32> {
  %zero = arith.constant dense<0.0> : tensor<200xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<300x200xf32>) outs(%zero : tensor<200xf32>)
      dimensions = [0]
  %r = linalg.generic {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %sums : tensor<300x200xf32>, tensor<200xf32>) outs(%x : tensor<300x200xf32>) {
  ^bb0(%value: f32, %sum: f32, %unused: f32):
    %centred = arith.subf %value, %sum : f32
    linalg.yield %centred : f32
  } -> tensor<300x200xf32>
  return %r : tensor<300x200xf32>
}

func.func @projections(%x: tensor<200xf32>, %a: tensor<301x200xf32>, %b: tensor<170x200xf32>)
    -> (tensor<301xf32>, tensor<170xf32>) {
  %empty = tensor.empty() : tensor<200xf32>
  %shares = linalg.softmax dimension(0) ins(%x : tensor<200xf32>) outs(%empty : tensor<200xf32>)
      -> tensor<200xf32>
  %no_p = arith.constant dense<0.0> : tensor<301xf32>
  %no_q = arith.constant dense<0.0> : tensor<170xf32>
  %p = linalg.matvec ins(%a, %shares : tensor<301x200xf32>, tensor<200xf32>)
      outs(%no_p : tensor<301xf32>) -> tensor<301xf32>
  %q = linalg.matvec ins(%b, %shares : tensor<170x200xf32>, tensor<200xf32>)
      outs(%no_q : tensor<170xf32>) -> tensor<170xf32>
  return %p, %q : tensor<301xf32>, tensor<170xf32>
}

func.func private @largest_share(%x: tensor<4x700xf32>, %length: index) -> tensor<4xf32> {
  %part = tensor.extract_slice %x[0, 0] [4, %length] [1, 1] : tensor<4x700xf32> to tensor<4x?xf32>
  %empty = tensor.empty(%length) : tensor<4x?xf32>
  %shares = linalg.softmax dimension(1) ins(%part : tensor<4x?xf32>) outs(%empty : tensor<4x?xf32>)
      -> tensor<4x?xf32>
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %r = linalg.reduce { arith.maximumf } ins(%shares : tensor<4x?xf32>) outs(%zero : tensor<4xf32>)
      dimensions = [1]
  return %r : tensor<4xf32>
}

func.func @clamped(%x: tensor<4x700xf32>, %last: tensor<i32>) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %c699 = arith.constant 699 : index
  %given = tensor.extract %last[] : tensor<i32>
  %wanted = arith.index_cast %given : i32 to index
  %safe = arith.minui %wanted, %c699 : index
  %length = arith.addi %safe, %c1 : index
  %r = call @largest_share(%x, %length) : (tensor<4x700xf32>, index) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// These kernels are too large to share a launch, and the host cannot know their grids.
func.func @clamped_and_long(%x: tensor<24x50000xf32>, %count: tensor<i32>)
    -> (tensor<24xf32>, tensor<24x24xf32>) {
  %most = arith.constant 50000 : index
  %given = tensor.extract %count[] : tensor<i32>
  %wanted = arith.index_cast %given : i32 to index
  %length = arith.minui %wanted, %most : index
  %part = tensor.extract_slice %x[0, 0] [24, %length] [1, 1] : tensor<24x50000xf32> to tensor<24x?xf32>
  %no_sums = arith.constant dense<0.0> : tensor<24xf32>
  %sums = linalg.reduce { arith.addf } ins(%part : tensor<24x?xf32>) outs(%no_sums : tensor<24xf32>)
      dimensions = [1]
  %no_products = arith.constant dense<0.0> : tensor<24x24xf32>
  %products = linalg.matmul_transpose_b ins(%part, %part : tensor<24x?xf32>, tensor<24x?xf32>)
      outs(%no_products : tensor<24x24xf32>) -> tensor<24x24xf32>
  return %sums, %products : tensor<24xf32>, tensor<24x24xf32>
}

func.func @unclamped(%x: tensor<4x700xf32>, %count: tensor<i32>) -> tensor<4xf32> {
  %given = tensor.extract %count[] : tensor<i32>
  %length = arith.index_cast %given : i32 to index
  %r = call @largest_share(%x, %length) : (tensor<4x700xf32>, index) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

func.func @odd_sum(%x: tensor<7x331xf32>, %y: tensor<7x331xf32>) -> tensor<7x331xf32> {
  %r = arith.addf %x, %y : tensor<7x331xf32>
  return %r : tensor<7x331xf32>
}

func.func @open_sum(%x: tensor<?xf16>, %y: tensor<?xf16>) -> tensor<?xf16> {
  %r = arith.addf %x, %y : tensor<?xf16>
  return %r : tensor<?xf16>
}
