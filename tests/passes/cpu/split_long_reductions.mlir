// Cuts a long reduction with few results into 64 parts, which threads can share.
// PASSES: linalg-generalize-named-ops; backends.cpu.partial_sums:split_long_reductions

// Three terms are left over. They go straight to the starting value.
// CHECK-LABEL: @long
// CHECK: %[[MOST:.*]] = tensor.extract_slice %arg0[0] [131072] [1]
// CHECK: %[[CUT:.*]] = tensor.expand_shape %[[MOST]] {{.*}} into tensor<64x2048xf32>
// CHECK: arith.constant -0.0
// CHECK: %[[PARTS:.*]] = linalg.generic {{.*}} ins(%[[CUT]] : {{.*}} outs(%{{.*}} : tensor<64xf32>)
// CHECK: %[[REST:.*]] = tensor.extract_slice %arg0[131072] [3] [1]
// CHECK: %[[START:.*]] = linalg.generic {{.*}} ins(%[[REST]] : {{.*}} outs(%arg1 :
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} ins(%[[PARTS]] : {{.*}} outs(%[[START]] :
// CHECK: return %[[SUM]]
func.func @long(%x: tensor<131075xf32>, %y: tensor<f32>) -> tensor<f32> {
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<131075xf32>) outs(%y : tensor<f32>)
      dimensions = [0]
  return %0 : tensor<f32>
}

// In 16 bits, another order would give quite another sum.
// CHECK-LABEL: @halves
// CHECK-NEXT: linalg.generic {{.*}} ins(%arg0 :
func.func @halves(%x: tensor<131075xf16>, %y: tensor<f16>) -> tensor<f16> {
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<131075xf16>) outs(%y : tensor<f16>)
      dimensions = [0]
  return %0 : tensor<f16>
}
