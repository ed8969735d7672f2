// Far down a chain, asks for an open size where the chain begins.
// PASSES: func.func(affine-loop-unroll{unroll-factor=40}); convert-elementwise-to-linalg; passes.open_sizes:trace_open_sizes

!rows = tensor<4x?xf32>

// CHECK-LABEL: @chain
// CHECK: linalg.generic {{.*}} outs(%arg0 :
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c1
// CHECK: %[[EMPTY:.*]] = tensor.empty(%[[SIZE]])
// CHECK: linalg.generic {{.*}} outs(%[[EMPTY]] :
// CHECK-NOT: tensor.dim %{{[0-9]}}
func.func @chain(%x: !rows) -> (!rows, index) {
  %last = affine.for %i = 0 to 40 iter_args(%v = %x) -> !rows {
    %next = math.tanh %v : !rows
    affine.yield %next : !rows
  }
  %c1 = arith.constant 1 : index
  %size = tensor.dim %last, %c1 : !rows
  return %last, %size : !rows, index
}
