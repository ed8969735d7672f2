// A lookup in a splat outlives canonicalization, and the host checks it. Others are left alone.
// PASSES: passes.folded_lookups:hide_tables; canonicalize; passes.folded_lookups:reveal_tables

// CHECK-NOT: alloc_tensor
// CHECK: cf.assert {{.*}}outside its tensor
// CHECK-NEXT: tensor.extract %cst
// CHECK-NEXT: tensor.extract %arg0
func.func @f(%x: tensor<4xf32>, %i: index) -> (f32, f32) {
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %0 = tensor.extract %ones[%i] : tensor<4xf32>
  %1 = tensor.extract %x[%i] : tensor<4xf32>
  return %0, %1 : f32, f32
}
