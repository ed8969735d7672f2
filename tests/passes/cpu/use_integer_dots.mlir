// Rounds what quantised weights are multiplied by to pairs of i16, and packs the weights to match.
// PASSES: kernels.integer_dots:use_integer_dots; canonicalize

// A row of 64 is two runs. Each has four words of eight weights, and four pairs for each word.
// CHECK-LABEL: @four_bits
// CHECK: %[[PAIRS:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<3x2x4x4xi32>)
// CHECK: %[[WORDS:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<6x2x4xi32>)
// CHECK: linalg.generic {{.*}} ins(%[[WORDS]], %[[PAIRS]], %[[PAIRS]], %[[PAIRS]], %[[PAIRS]],
// CHECK-COUNT-4: scons_mlir.integer_dot
// CHECK: arith.sitofp {{.*}}scons_mlir.integer_sum
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
         affine_map<(m, n, k) -> (m, n)>]
func.func @four_bits(%x: tensor<3x64xf32>, %q: tensor<6x64xi8> {scons_mlir.weight = "q"},
                     %y: tensor<3x6xf32>) -> tensor<3x6xf32> {
  %mask = arith.constant 15 : i8
  %result = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %q : tensor<3x64xf32>, tensor<6x64xi8>) outs(%y : tensor<3x6xf32>) {
  ^bb0(%a: f32, %byte: i8, %sum: f32):
    %0 = arith.andi %byte, %mask : i8
    %1 = arith.sitofp %0 : i8 to f32
    %2 = arith.mulf %a, %1 : f32
    %3 = arith.addf %sum, %2 : f32
    linalg.yield %3 : f32
  } -> tensor<3x6xf32>
  return %result : tensor<3x6xf32>
}

// CHECK-LABEL: @too_wide
// CHECK-NEXT: linalg.generic {{.*}} ins(%arg0, %arg1 :
func.func @too_wide(%x: tensor<3x64xf32>, %q: tensor<6x64xi16> {scons_mlir.weight = "wide"},
                    %y: tensor<3x6xf32>) -> tensor<3x6xf32> {
  %result = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %q : tensor<3x64xf32>, tensor<6x64xi16>) outs(%y : tensor<3x6xf32>) {
  ^bb0(%a: f32, %integer: i16, %sum: f32):
    %0 = arith.sitofp %integer : i16 to f32
    %1 = arith.mulf %a, %0 : f32
    %2 = arith.addf %sum, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<3x6xf32>
  return %result : tensor<3x6xf32>
}
