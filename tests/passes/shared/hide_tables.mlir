// A kernel's lookup in a splat outlives canonicalization.
// PASSES: passes.folded_lookups:hide_tables; canonicalize; passes.folded_lookups:reveal_tables

// CHECK-NOT: alloc_tensor
// CHECK: tensor.extract %cst
func.func @f(%size: index) -> tensor<?xf32> {
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %0 = tensor.generate %size {
  ^bb0(%i: index):
    %1 = tensor.extract %ones[%i] : tensor<4xf32>
    tensor.yield %1 : f32
  } : tensor<?xf32>
  return %0 : tensor<?xf32>
}
