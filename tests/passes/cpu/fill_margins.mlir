// Fills only what a large insertion leaves of its destination.
// PASSES: linalg-generalize-named-ops; backends.cpu.margins:fill_margins

// CHECK-LABEL: @padded
// CHECK: tensor.insert_slice %arg0 into %{{.*}}[1, 0] [1000, 500] [1, 1]
// CHECK: tensor.insert_slice %{{.*}}[0, 0] [1, 502] [1, 1]
// CHECK: tensor.insert_slice %{{.*}}[1, 500] [1000, 2] [1, 1]
!whole = tensor<1001x502xf32>
func.func @padded(%x: tensor<1000x500xf32>) -> !whole {
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : !whole
  %zeros = linalg.fill ins(%zero : f32) outs(%room : !whole) -> !whole
  %0 = tensor.insert_slice %x into %zeros[1, 0] [1000, 500] [1, 1] : tensor<1000x500xf32> into !whole
  return %0 : !whole
}
