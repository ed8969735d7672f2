// Checks on the host the sizes and indices that only run time knows.
// PASSES: passes.guards:guard_sizes; canonicalize

// CHECK-LABEL: @copy
// CHECK: %[[FROM:.*]] = memref.dim %arg0
// CHECK: %[[TO:.*]] = memref.dim %arg1
// CHECK: %[[EQUAL:.*]] = arith.cmpi eq, %[[FROM]], %[[TO]]
// CHECK: cf.assert %[[EQUAL]], "sizes that the model needs to be equal differ
// CHECK: memref.copy
func.func @copy(%x: memref<?xf32>, %y: memref<?xf32>) {
  memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: @load
// CHECK: %[[INSIDE:.*]] = arith.cmpi ult, %arg1, %c4
// CHECK: cf.assert %[[INSIDE]], "an index or a slice lies outside its tensor
// CHECK: memref.load
func.func @load(%x: memref<4xf32>, %at: index) -> f32 {
  %0 = memref.load %x[%at] : memref<4xf32>
  return %0 : f32
}

// -----

// 7 - i falls below 0 if the result is long, so the lower end is checked.
// CHECK-LABEL: @mirrored
// CHECK: %[[FITS:.*]] = arith.cmpi sge, %{{.*}}, %c0
// CHECK: %[[IDLE:.*]] = arith.cmpi eq, %{{.*}}, %c0
// CHECK: %[[SAFE:.*]] = arith.ori %[[FITS]], %[[IDLE]]
// CHECK: cf.assert %[[SAFE]], "an index or a slice lies outside its tensor
// CHECK: linalg.generic
#maps = [affine_map<(i) -> (7 - i)>, affine_map<(i) -> (i)>]
func.func @mirrored(%x: memref<8xf32>, %y: memref<?xf32>) {
  linalg.generic {indexing_maps = #maps, iterator_types = ["parallel"]}
      ins(%x : memref<8xf32>) outs(%y : memref<?xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  }
  return
}

// -----

// Both ends of this loop are inside, but i = 3 is not. The types show that the second one fits.
#each = affine_map<(i) -> (i)>

// CHECK-LABEL: @outside_in_the_middle
// CHECK: scf.for
// CHECK: %[[INSIDE:.*]] = arith.cmpi ult, %{{.*}}, %c3
// CHECK: cf.assert %[[INSIDE]]
func.func @outside_in_the_middle(%x: memref<3xf32>, %y: memref<6xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i mod 4)>, #each],
                  iterator_types = ["parallel"]} ins(%x : memref<3xf32>) outs(%y : memref<6xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  }
  return
}

// CHECK-LABEL: @known_to_fit
// CHECK-NEXT: linalg.generic
func.func @known_to_fit(%x: memref<3xf32>, %y: memref<6xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, #each],
                  iterator_types = ["parallel"]} ins(%x : memref<3xf32>) outs(%y : memref<6xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  }
  return
}
