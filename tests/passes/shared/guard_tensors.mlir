// The host checks a lookup that canonicalization then answers, and a cast.
// PASSES: passes.folded_lookups:guard_tensors; canonicalize

// CHECK: cf.assert {{.*}}outside its tensor
// CHECK: cf.assert {{.*}}needs to be equal
// CHECK-NOT: tensor.extract
func.func @f(%x: tensor<?xf32>, %i: index) -> (f32, tensor<4xf32>) {
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %0 = tensor.extract %ones[%i] : tensor<4xf32>
  %1 = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
  return %0, %1 : f32, tensor<4xf32>
}
