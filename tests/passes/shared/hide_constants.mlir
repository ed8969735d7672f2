// Hides a constant from TOSA's folders, but not where an op's lowering must read it.
// PASSES: frontends.mlir.tosa.folding:hide_constants

// CHECK: %[[SHIFT:.*]] = "tosa.const"
// CHECK: %[[HIDDEN:.*]] = builtin.unrealized_conversion_cast to tensor<1xi8> {hidden = dense<0>
// CHECK: tosa.mul %arg0, %[[HIDDEN]], %[[SHIFT]]
func.func @f(%x: tensor<1xi8>) -> tensor<1xi32> {
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %0 = tosa.mul %x, %zero, %zero : (tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1xi32>
  return %0 : tensor<1xi32>
}
