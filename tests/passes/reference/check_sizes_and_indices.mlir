// Checks sizes before each op and indices within it, except in functions lowered by hand.
// PASSES: backends.reference.checks:check_sizes_and_indices

// CHECK-LABEL: @lookup
// CHECK: cf.assert {{.*}} "sizes that the model needs to be equal differ
// CHECK: linalg.generic
// CHECK: %[[INSIDE:.*]] = arith.cmpi ult, %in, %c10
// CHECK-NEXT: cf.assert %[[INSIDE]], "an index lies outside its tensor
// CHECK-NEXT: memref.load %arg0[%in]
#each = affine_map<(i) -> (i)>
func.func @lookup(%table: memref<10xf32>, %at: memref<?xindex>, %y: memref<?xf32>) {
  linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%at : memref<?xindex>) outs(%y : memref<?xf32>) {
  ^bb0(%i: index, %old: f32):
    %0 = memref.load %table[%i] : memref<10xf32>
    linalg.yield %0 : f32
  }
  return
}

// CHECK-LABEL: @lowered
// CHECK-NOT: cf.assert
func.func @lowered(%x: f32, %y: memref<?xf32>) {
  affine.for %i = 0 to 4 {
    memref.store %x, %y[%i] : memref<?xf32>
  }
  return
}
