// Moves all work on buffers into kernels, one for each distinct piece of work.
// PASSES: linalg-generalize-named-ops; passes.split:split_kernels

// With its loops merged, the work on 2x6 is the same kernel as that on 3x4.
// CHECK-LABEL: @shared
// CHECK: call @[[KERNEL:map_12_f32_[0-9a-f]+]](
// CHECK: call @[[KERNEL]](
// CHECK-LABEL: module @kernels
// CHECK-NEXT: func.func @[[KERNEL]](%arg0: memref<12xf32>
// CHECK: %[[X:.*]] = bufferization.to_tensor %arg0 restrict :
// CHECK: %[[Y:.*]] = bufferization.to_tensor %arg1 restrict writable
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} ins(%[[X]] : {{.*}} outs(%[[Y]] : {{.*}} {role = "finish"}
// CHECK: materialize_in_destination %[[EXP]] in writable %arg1
// CHECK-NOT: func.func
func.func @shared(%a: memref<2x6xf32>, %b: memref<2x6xf32>, %c: memref<3x4xf32>,
                  %d: memref<3x4xf32>) {
  linalg.exp ins(%a : memref<2x6xf32>) outs(%b : memref<2x6xf32>)
  linalg.exp ins(%c : memref<3x4xf32>) outs(%d : memref<3x4xf32>)
  return
}

// -----

// The last two loops merge. The first keeps its computed index, and its place.
// CHECK: #[[READ:.*]] = affine_map<(d0, d1) -> (-(d0 floordiv 2) + 1, d1)>
// CHECK-LABEL: module @kernels
// CHECK-NEXT: func.func @map_4x15_f32_
// CHECK: indexing_maps = [#[[READ]], {{.*}} tensor<2x15xf32>) outs(%{{.*}} : tensor<4x15xf32>)
#maps = [affine_map<(i, j, k) -> (1 - i floordiv 2, j, k)>, affine_map<(i, j, k) -> (i, j, k)>]
func.func @computed_index(%x: memref<2x3x5xf32>, %y: memref<4x3x5xf32>) {
  linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x : memref<2x3x5xf32>) outs(%y : memref<4x3x5xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  }
  return
}

// -----

// A reduction gets a start and a finish, around an accumulator that never leaves the kernel.
// CHECK-LABEL: module @kernels
// CHECK: %[[PRIVATE:.*]] = tensor.empty()
// CHECK: %[[START:.*]] = linalg.copy {role = "start"} {{.*}} outs(%[[PRIVATE]] :
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} outs(%[[START]] : {{.*}} {role = "reduce"}
// CHECK: arith.addf {{.*}} fastmath<reassoc,contract>
// CHECK: linalg.copy {role = "finish"} ins(%[[SUMS]] :
func.func @sums(%x: memref<4x8xf32>, %y: memref<4xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<4x8xf32>) outs(%y : memref<4xf32>) dimensions = [1]
  return
}

// -----

// ERROR: 'memref.store' is not supported inside a linalg op
func.func @stores(%y: memref<4xf32>, %last: memref<f32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%y : memref<4xf32>) {
  ^bb0(%old: f32):
    memref.store %old, %last[] : memref<f32>
    linalg.yield %old : f32
  }
  return
}
