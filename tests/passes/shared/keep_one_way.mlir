// Keeps one of the two ways in which a program holds a sparse product.
// PASSES: passes.regrouping:KeepOneWay(regroups=False)

// CHECK-LABEL: @entry
// CHECK-NEXT: %[[KEPT:.*]] = math.exp
// CHECK-NEXT: return %[[KEPT]]
func.func @entry(%x: tensor<4xf32>) -> tensor<4xf32> {
  %regroups = emitc.call_opaque "scons_mlir.regroups"() : () -> i1
  %y = scf.if %regroups -> tensor<4xf32> {
    %regrouped = math.sin %x : tensor<4xf32>
    scf.yield %regrouped : tensor<4xf32>
  } else {
    %scattered = math.exp %x : tensor<4xf32>
    scf.yield %scattered : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
