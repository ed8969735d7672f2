// Replaces whole calls by the steps that suit a CPU.
// PASSES: passes.whole:Divide(Threads.FEW); resolve-shaped-type-result-dims; canonicalize

// Two heaps select from the row, and one merge joins them.
// CHECK-LABEL: @top
// CHECK: %[[RUNS:.*]] = call @scons_mlir.sort_select{{.*}} -> tensor<6xi64>
// CHECK: call @scons_mlir.sort_merge_{{[0-9a-f]+}}(%[[RUNS]]
// CHECK-NOT: call @
// CHECK: return
func.func private @first(tensor<40000xf32>, tensor<3xi64>) -> tensor<3xi64> attributes {
    scons_mlir.kind = "sort", scons_mlir.options = {axis = 0, unsigned = false, descending = true}}
func.func @top(%x: tensor<40000xf32>) -> tensor<3xi64> {
  %room = tensor.empty() : tensor<3xi64>
  %r = call @first(%x, %room) : (tensor<40000xf32>, tensor<3xi64>) -> tensor<3xi64>
  return %r : tensor<3xi64>
}

// -----

// Two scatters along the same edges group them once, and the second computes its own source.
// CHECK-LABEL: @layers
// CHECK: %[[GROUPS:.*]]:3 = call @scons_mlir.scatter_ranges
// CHECK-NEXT: call @scons_mlir.scatter_update_{{[0-9a-f]+}}(%arg0, %[[GROUPS]]#0
// CHECK-NEXT: call @scons_mlir.scatter_update_{{[0-9a-f]+}}(%arg0, %[[GROUPS]]#0
// CHECK-NEXT: return
// CHECK: math.exp
!edges = tensor<500x1xi64>
!rows = tensor<500x32xf32>
!nodes = tensor<90x32xf32>
func.func private @add(%a: f32, %b: f32) -> f32 {
  %c = arith.addf %a, %b : f32
  return %c : f32
}
func.func private @sum(!edges, !rows, !nodes) -> !nodes attributes {
    scons_mlir.kind = "scatter", scons_mlir.options = {axis = 0}, scons_mlir.body = @add}
func.func @layers(%edges: !edges, %x: !rows, %start: !nodes) -> !nodes {
  %once = call @sum(%edges, %x, %start) : (!edges, !rows, !nodes) -> !nodes
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]} ins(%x : !rows) outs(%x : !rows) {
  ^bb0(%a: f32, %unused: f32):
    %b = math.exp %a : f32
    linalg.yield %b : f32
  } -> !rows
  %twice = call @sum(%edges, %y, %once) : (!edges, !rows, !nodes) -> !nodes
  return %twice : !nodes
}

// -----

// ERROR: lacks 'axis' in its scons_mlir.options
func.func private @order(tensor<4xf32>, tensor<4xi64>) -> tensor<4xi64>
    attributes {scons_mlir.kind = "sort"}
func.func @f(%x: tensor<4xf32>, %room: tensor<4xi64>) -> tensor<4xi64> {
  %r = call @order(%x, %room) : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xi64>
  return %r : tensor<4xi64>
}
