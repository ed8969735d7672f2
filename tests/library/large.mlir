// Its weight is large enough to be mapped, not copied.
!weight = tensor<1024x1280xf32>

// On the CPU, it reads only a packed copy of the weight.
func.func @product(%x: tensor<8x1024xf32>, %w: !weight {scons_mlir.weight = "w"}) -> tensor<8x1280xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x1280xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x1024xf32>, !weight) outs(%zero : tensor<8x1280xf32>) -> tensor<8x1280xf32>
  return %y : tensor<8x1280xf32>
}

// (n + 1) w, which takes as long as you like.
func.func @times(%n: index, %w: !weight {scons_mlir.weight = "w"}) -> !weight {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%total = %w) -> !weight {
    %next = arith.addf %total, %w : !weight
    scf.yield %next : !weight
  }
  return %y : !weight
}

func.func @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
