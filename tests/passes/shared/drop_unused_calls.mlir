// Work on weights moves to a setup, and the calls that it leaves behind go.
// PASSES: passes.hoist:hoist_weight_work; passes.whole:drop_unused_calls

// CHECK-LABEL: func.func @f
// CHECK: tensor.empty
// CHECK-NEXT: call @order(%arg0
// CHECK-NEXT: linalg.generic
// CHECK-LABEL: func.func @scons_mlir.setup.0
// CHECK-COUNT-2: call @order
!t = tensor<4xi64>
func.func private @order(!t, !t) -> !t attributes {scons_mlir.kind = "sort"}
func.func @f(%x: !t, %w: !t {scons_mlir.weight = "w"}) -> (!t, !t) {
  %room = tensor.empty() : !t
  %order = call @order(%w, %room) : (!t, !t) -> !t
  %ranks = call @order(%order, %room) : (!t, !t) -> !t
  %own = call @order(%x, %room) : (!t, !t) -> !t
  %sum = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                         iterator_types = ["parallel"]} ins(%ranks : !t) outs(%x : !t) {
  ^bb0(%a: i64, %b: i64):
    %c = arith.addi %a, %b : i64
    linalg.yield %c : i64
  } -> !t
  return %own, %sum : !t, !t
}
