// Sums a product in i32 where its i64 sums are only truncated.
// PASSES: passes.narrow_sums:narrow_sums; canonicalize

// CHECK-LABEL: @truncated
// CHECK: arith.extui %{{.*}} : i8 to i32
// CHECK-NEXT: arith.muli %{{.*}} : i32
// CHECK-NEXT: arith.addi %{{.*}} : i32
// CHECK-NOT: i64
// CHECK-LABEL: @whole
// CHECK: arith.muli %{{.*}} : i64
#product = {indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (k)>,
                             affine_map<(m, k) -> (m)>], iterator_types = ["parallel", "reduction"]}
#map = {indexing_maps = [affine_map<(m) -> (m)>, affine_map<(m) -> (m)>], iterator_types = ["parallel"]}

func.func @truncated(%a: tensor<4x8xi32>, %b: tensor<8xi8>, %room: tensor<4xi32>) -> tensor<4xi32> {
  %zero = arith.constant 0 : i64
  %empty = tensor.empty() : tensor<4xi64>
  %start = linalg.generic {indexing_maps = [affine_map<(m) -> (m)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<4xi64>) {
  ^bb0(%old: i64):
    linalg.yield %zero : i64
  } -> tensor<4xi64>
  %sums = linalg.generic #product ins(%a, %b : tensor<4x8xi32>, tensor<8xi8>) outs(%start : tensor<4xi64>) {
  ^bb0(%x: i32, %y: i8, %sum: i64):
    %0 = arith.extsi %x : i32 to i64
    %1 = arith.extui %y : i8 to i64
    %2 = arith.muli %0, %1 : i64
    %3 = arith.addi %sum, %2 : i64
    linalg.yield %3 : i64
  } -> tensor<4xi64>
  %result = linalg.generic #map ins(%sums : tensor<4xi64>) outs(%room : tensor<4xi32>) {
  ^bb0(%sum: i64, %old: i32):
    %0 = arith.trunci %sum : i64 to i32
    linalg.yield %0 : i32
  } -> tensor<4xi32>
  return %result : tensor<4xi32>
}

func.func @whole(%a: tensor<4x8xi32>, %b: tensor<8xi8>, %room: tensor<4xi48>) -> tensor<4xi48> {
  %zero = arith.constant 0 : i64
  %empty = tensor.empty() : tensor<4xi64>
  %start = linalg.generic {indexing_maps = [affine_map<(m) -> (m)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<4xi64>) {
  ^bb0(%old: i64):
    linalg.yield %zero : i64
  } -> tensor<4xi64>
  %sums = linalg.generic #product ins(%a, %b : tensor<4x8xi32>, tensor<8xi8>) outs(%start : tensor<4xi64>) {
  ^bb0(%x: i32, %y: i8, %sum: i64):
    %0 = arith.extsi %x : i32 to i64
    %1 = arith.extui %y : i8 to i64
    %2 = arith.muli %0, %1 : i64
    %3 = arith.addi %sum, %2 : i64
    linalg.yield %3 : i64
  } -> tensor<4xi64>
  %result = linalg.generic #map ins(%sums : tensor<4xi64>) outs(%room : tensor<4xi48>) {
  ^bb0(%sum: i64, %old: i48):
    %0 = arith.trunci %sum : i64 to i48
    linalg.yield %0 : i48
  } -> tensor<4xi48>
  return %result : tensor<4xi48>
}
