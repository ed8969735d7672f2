// Lowers the TOSA ops that upstream gets wrong, and leaves it the others.
// PASSES: frontends.mlir.tosa:lower_operators

// CHECK-LABEL: @maximum
// CHECK: arith.constant 0xFF800000 : f32
// CHECK: iterator_types = ["parallel", "reduction", "parallel"]
// CHECK: arith.maximumf
func.func @maximum(%x: tensor<2x3xf32>) -> tensor<2x1xf32> {
  %0 = tosa.reduce_max %x {axis = 1 : i32} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  return %0 : tensor<2x1xf32>
}

// CHECK-LABEL: @sum
// CHECK: arith.extf %{{.*}} : bf16 to f32
// CHECK-NEXT: arith.addf %{{.*}} : f32
// CHECK: arith.truncf %{{.*}} : f32 to bf16
// CHECK: tosa.add
func.func @sum(%x: tensor<3xbf16>) -> tensor<1xbf16> {
  %0 = tosa.reduce_sum %x {axis = 0 : i32} : (tensor<3xbf16>) -> tensor<1xbf16>
  %1 = tosa.add %0, %0 : (tensor<1xbf16>, tensor<1xbf16>) -> tensor<1xbf16>
  return %1 : tensor<1xbf16>
}
