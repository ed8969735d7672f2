// Reshapes apart from the slice, where it drops a unit axis behind an open one.
// PASSES: passes.slices:keep_ranks_of_slices

// CHECK: tensor.extract_slice {{.*}} to tensor<1x?x1xf32>
// CHECK: tensor.collapse_shape {{.*}} into tensor<?xf32>
// CHECK: tensor.expand_shape {{.*}} into tensor<1x?x1xf32>
// CHECK: tensor.insert_slice {{.*}} : tensor<1x?x1xf32> into
// CHECK: tensor.extract_slice {{.*}} to tensor<?xf32>
!t = tensor<4x4x4xf32>
func.func @f(%x: !t, %n: index) -> tensor<?xf32> {
  %0 = tensor.extract_slice %x[0, 0, 0] [1, %n, 1] [1, 1, 1] : !t to tensor<?xf32>
  %1 = tensor.insert_slice %0 into %x[1, 0, 1] [1, %n, 1] [1, 1, 1] : tensor<?xf32> into !t
  %2 = tensor.extract_slice %1[0, 0, 0] [1, 1, %n] [1, 1, 1] : !t to tensor<?xf32>
  return %2 : tensor<?xf32>
}
