// Keeps a reduction's accumulators in vectors, from its start to its finish.
// PASSES: backends.cpu.registers:tile_in_registers; canonicalize

// Two vectors of four lanes hold the eight sums.
// CHECK-LABEL: @column_sums
// CHECK-NOT: linalg.
// CHECK: scf.for %[[ROW:.*]] = %c0 to %c5 step %c1 iter_args(%[[LOW:\w+]] = %0, %[[HIGH:\w+]] = %1)
// CHECK-SAME: -> (vector<4xf32>, vector<4xf32>)
// CHECK: %[[NEW_LOW:.*]] = arith.addf %[[LOW]],
// CHECK: %[[NEW_HIGH:.*]] = arith.addf %[[HIGH]],
// CHECK: scf.yield %[[NEW_LOW]], %[[NEW_HIGH]]
// CHECK-COUNT-2: vector.store %{{.*}}, %arg1[
// CHECK-NOT: linalg.
func.func @column_sums(%x: memref<5x8xf32>, %y: memref<8xf32>, %sums: memref<8xf32>)
    attributes {scons_mlir.registers = {loop = 0, lanes = 4, vectors = 2}} {
  linalg.copy {role = "start"} ins(%y : memref<8xf32>) outs(%sums : memref<8xf32>)
  linalg.generic {indexing_maps = [affine_map<(i, k) -> (k, i)>, affine_map<(i, k) -> (i)>],
                  iterator_types = ["parallel", "reduction"], role = "reduce"}
      ins(%x : memref<5x8xf32>) outs(%sums : memref<8xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %0 = arith.addf %sum, %a : f32
    linalg.yield %0 : f32
  }
  linalg.copy {role = "finish"} ins(%sums : memref<8xf32>) outs(%y : memref<8xf32>)
  return
}

// CHECK-LABEL: @not_asked
// CHECK-NEXT: linalg.copy
func.func @not_asked(%x: memref<8xf32>, %y: memref<8xf32>) {
  linalg.copy {role = "finish"} ins(%x : memref<8xf32>) outs(%y : memref<8xf32>)
  return
}

// -----

// ERROR: no_reduction: a register tile needs the start, the reduction and the finish in one tile
func.func @no_reduction(%x: memref<8xf32>, %y: memref<8xf32>)
    attributes {scons_mlir.registers = {loop = 0, lanes = 4}} {
  linalg.copy {role = "finish"} ins(%x : memref<8xf32>) outs(%y : memref<8xf32>)
  return
}
