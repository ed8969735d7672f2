// Moves the work that depends only on weights into a setup, which fills a kept buffer once.
// PASSES: linalg-generalize-named-ops; passes.hoist:hoist_weight_work; cse

// CHECK: memref.global "private" @kept.0 : memref<4xf32> = uninitialized {scons_mlir.kept}
// CHECK-LABEL: @entry
// CHECK: %[[BUFFER:.*]] = memref.get_global @kept.0
// CHECK: %[[KEPT:.*]] = bufferization.to_tensor %[[BUFFER]]
// CHECK-NOT: math.exp
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[KEPT]] :
// CHECK-LABEL: @scons_mlir.setup.0(%arg0: tensor<4xf32> {scons_mlir.weight = "w"})
// CHECK: %[[BUFFER:.*]] = memref.get_global @kept.0
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: math.exp
// CHECK: materialize_in_destination %[[EXP]] in restrict writable %[[BUFFER]]
!row = tensor<4xf32>
func.func @entry(%x: !row, %w: !row {scons_mlir.weight = "w"}) -> !row {
  %empty = tensor.empty() : !row
  %0 = linalg.exp ins(%w : !row) outs(%empty : !row) -> !row
  %1 = linalg.add ins(%x, %0 : !row, !row) outs(%empty : !row) -> !row
  return %1 : !row
}

// -----

// The branch may be what keeps this division from trapping.
// CHECK-NOT: scons_mlir.kept
// CHECK: scf.if
// CHECK: arith.divsi
// CHECK-NOT: scons_mlir.setup
!row = tensor<4xi32>
func.func @guarded(%x: !row, %w: !row {scons_mlir.weight = "w"}, %safe: i1) -> !row {
  %empty = tensor.empty() : !row
  %0 = scf.if %safe -> !row {
    %1 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                         iterator_types = ["parallel"]} ins(%w : !row) outs(%empty : !row) {
    ^bb0(%a: i32, %old: i32):
      %quotient = arith.divsi %a, %a : i32
      linalg.yield %quotient : i32
    } -> !row
    %2 = linalg.add ins(%x, %1 : !row, !row) outs(%empty : !row) -> !row
    scf.yield %2 : !row
  } else {
    scf.yield %x : !row
  }
  return %0 : !row
}
