// Stores a grouped convolution's image and result with the groups and their channels last.
// PASSES: linalg-generalize-named-ops; backends.cpu.groups:move_groups_last; cse

// CHECK-LABEL: @groups
// CHECK: %[[IMAGE:.*]] = linalg.generic {{.*}} ins(%arg0 : {{.*}} outs(%{{.*}} : tensor<2x8x9x3x5xf32>)
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%[[IMAGE]], %arg1 : {{.*}} outs(%{{.*}} : tensor<2x6x7x3x4xf32>)
// CHECK: linalg.generic {{.*}} ins(%[[SUMS]] : {{.*}} outs(%{{.*}} : tensor<2x3x4x6x7xf32>)
!image = tensor<2x3x5x8x9xf32>
!filters = tensor<3x4x5x3x3xf32>
!result = tensor<2x3x4x6x7xf32>
func.func @groups(%x: !image, %w: !filters, %y: !result) -> !result {
  %0 = linalg.conv_2d_ngchw_gfchw ins(%x, %w : !image, !filters) outs(%y : !result) -> !result
  return %0 : !result
}
