// Packs the factors of a product of bytes into words of four, for dp4a and mma.sync.
// PASSES: kernels.integer_products:multiply_quads; canonicalize

// The weights' words lie along the reduction. The zero point's share goes into the start.
// CHECK-LABEL: @bytes
// CHECK: %[[A:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<16x16xi32>)
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<16x32xi32>)
// CHECK: %[[B:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<32x16xi32>)
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} ins(%[[B]] : {{.*}} outs(%{{.*}} : tensor<32xi32>)
// CHECK: %[[START:.*]] = linalg.generic {{.*}} ins(%arg3, %arg1, %[[SUMS]] :
// CHECK: linalg.generic {{.*}} ins(%[[A]], %[[B]] : {{.*}} outs(%[[START]] :
// CHECK: scons_mlir.word_dot = {{.*}}terms = 4
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> ()>,
         affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
func.func @bytes(%a: tensor<16x64xi8>, %zero: tensor<i8>,
    %b: tensor<64x32xi8> {scons_mlir.weight = "b"}, %c: tensor<16x32xi32>) -> tensor<16x32xi32> {
  %result = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %zero, %b : tensor<16x64xi8>, tensor<i8>, tensor<64x32xi8>) outs(%c : tensor<16x32xi32>) {
  ^bb0(%x: i8, %z: i8, %y: i8, %sum: i32):
    %0 = arith.extui %x : i8 to i32
    %1 = arith.extui %z : i8 to i32
    %2 = arith.subi %0, %1 : i32
    %3 = arith.extsi %y : i8 to i32
    %4 = arith.muli %2, %3 : i32
    %5 = arith.addi %sum, %4 : i32
    linalg.yield %5 : i32
  } -> tensor<16x32xi32>
  return %result : tensor<16x32xi32>
}

// -----

// CHECK-LABEL: @too_wide
// CHECK-NEXT: linalg.generic {{.*}} ins(%arg0, %arg1, %arg2 :
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> ()>,
         affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
func.func @too_wide(%a: tensor<16x64xi8>, %zero: tensor<i8>,
    %b: tensor<64x32xi9> {scons_mlir.weight = "b"}, %c: tensor<16x32xi32>) -> tensor<16x32xi32> {
  %result = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %zero, %b : tensor<16x64xi8>, tensor<i8>, tensor<64x32xi9>) outs(%c : tensor<16x32xi32>) {
  ^bb0(%x: i8, %z: i8, %y: i9, %sum: i32):
    %0 = arith.extui %x : i8 to i32
    %1 = arith.extui %z : i8 to i32
    %2 = arith.subi %0, %1 : i32
    %3 = arith.extsi %y : i9 to i32
    %4 = arith.muli %2, %3 : i32
    %5 = arith.addi %sum, %4 : i32
    linalg.yield %5 : i32
  } -> tensor<16x32xi32>
  return %result : tensor<16x32xi32>
}

// -----

// A zero point is found in the op before the product, also behind a reshape.
// CHECK-LABEL: @apart
// CHECK: arith.extui
// CHECK-NEXT: linalg.yield
// CHECK: tensor.collapse_shape
// CHECK: scons_mlir.word_dot
#all = affine_map<(m, h, k) -> (m, h, k)>
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
func.func @apart(%a: tensor<16x2x32xi8>, %zero: tensor<i32>, %b: tensor<64x32xi8>,
                 %c: tensor<16x32xi32>) -> tensor<16x32xi32> {
  %room = tensor.empty() : tensor<16x2x32xi32>
  %centred = linalg.generic {indexing_maps = [#all, affine_map<(m, h, k) -> ()>, #all],
                             iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%a, %zero : tensor<16x2x32xi8>, tensor<i32>) outs(%room : tensor<16x2x32xi32>) {
  ^bb0(%x: i8, %z: i32, %old: i32):
    %0 = arith.extui %x : i8 to i32
    %1 = arith.subi %0, %z : i32
    linalg.yield %1 : i32
  } -> tensor<16x2x32xi32>
  %rows = tensor.collapse_shape %centred [[0], [1, 2]] : tensor<16x2x32xi32> into tensor<16x64xi32>
  %result = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%rows, %b : tensor<16x64xi32>, tensor<64x32xi8>) outs(%c : tensor<16x32xi32>) {
  ^bb0(%x: i32, %y: i8, %sum: i32):
    %0 = arith.extsi %y : i8 to i32
    %1 = arith.muli %x, %0 : i32
    %2 = arith.addi %sum, %1 : i32
    linalg.yield %2 : i32
  } -> tensor<16x32xi32>
  return %result : tensor<16x32xi32>
}
