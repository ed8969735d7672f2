// Entries that must stop for some inputs. test_run_time_checks.py has those inputs.
#each = affine_map<(i) -> (i)>
#all = affine_map<(i) -> ()>
#rows = affine_map<(i, j) -> (i)>
#both = affine_map<(i, j) -> (i, j)>
#map = {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
!f = tensor<?xf32>
!i = tensor<?xi32>

func.func private @like(%x: !i) -> !f {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !i
  %e = tensor.empty(%n) : !f
  return %e : !f
}

func.func private @take(%table: !f, %ids: !i) -> !f {
  %e = call @like(%ids) : (!i) -> !f
  %r = linalg.generic #map ins(%ids : !i) outs(%e : !f) {
  ^bb0(%id: i32, %old: f32):
    %at = arith.index_cast %id : i32 to index
    %v = tensor.extract %table[%at] : !f
    linalg.yield %v : f32
  } -> !f
  return %r : !f
}

func.func @embed(%table: tensor<5x?xf32>, %ids: tensor<3xi64>) -> tensor<3x?xf32> {
  %c1 = arith.constant 1 : index
  %five = arith.constant 5 : i64
  %n = tensor.dim %table, %c1 : tensor<5x?xf32>
  %e = tensor.empty(%n) : tensor<3x?xf32>
  %r = linalg.generic {indexing_maps = [#rows, #both], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi64>) outs(%e : tensor<3x?xf32>) {
  ^bb0(%id: i64, %old: f32):
    %known = arith.cmpi slt, %id, %five : i64
    cf.assert %known, "the \"id\" is 100% unknown"
    %at = arith.index_cast %id : i64 to index
    %j = linalg.index 1 : index
    %v = tensor.extract %table[%at, %j] : tensor<5x?xf32>
    linalg.yield %v : f32
  } -> tensor<3x?xf32>
  return %r : tensor<3x?xf32>
}

func.func @computed(%table: !f, %a: !i, %b: !i) -> !f {
  %ids = arith.addi %a, %b : !i
  %r = call @take(%table, %ids) : (!f, !i) -> !f
  return %r : !f
}

func.func @shifted(%table: !f, %by: index) -> tensor<3xf32> {
  %r = tensor.generate {
  ^bb0(%i: index):
    %at = arith.subi %by, %i : index
    %v = tensor.extract %table[%at] : !f
    tensor.yield %v : f32
  } : tensor<3xf32>
  return %r : tensor<3xf32>
}

func.func @squares(%table: !f, %n: index) -> !f {
  %r = tensor.generate %n {
  ^bb0(%i: index):
    %at = arith.muli %i, %i : index
    %v = tensor.extract %table[%at] : !f
    tensor.yield %v : f32
  } : !f
  return %r : !f
}

// Negative ids mean zero: by a select, and by a branch.
func.func @optional(%table: !f, %ids: !i) -> (!f, !f) {
  %none = arith.constant 0 : i32
  %zero = arith.constant 0.0 : f32
  %e = call @like(%ids) : (!i) -> !f
  %a = linalg.generic #map ins(%ids : !i) outs(%e : !f) {
  ^bb0(%id: i32, %old: f32):
    %at = arith.index_cast %id : i32 to index
    %v = tensor.extract %table[%at] : !f
    %twice = arith.addf %v, %v : f32
    %absent = arith.cmpi slt, %id, %none : i32
    %y = arith.select %absent, %zero, %twice : f32
    linalg.yield %y : f32
  } -> !f
  %b = linalg.generic #map ins(%ids : !i) outs(%e : !f) {
  ^bb0(%id: i32, %old: f32):
    %present = arith.cmpi sge, %id, %none : i32
    %y = scf.if %present -> f32 {
      %at = arith.index_castui %id : i32 to index
      %v = tensor.extract %table[%at] : !f
      scf.yield %v : f32
    } else {
      scf.yield %zero : f32
    }
    linalg.yield %y : f32
  } -> !f
  return %a, %b : !f, !f
}

func.func @prefix_sums(%table: !f, %counts: !i) -> !f {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %e = call @like(%counts) : (!i) -> !f
  %r = linalg.generic #map ins(%counts : !i) outs(%e : !f) {
  ^bb0(%count: i32, %old: f32):
    %n = arith.index_cast %count : i32 to index
    %y = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %zero) -> f32 {
      %v = tensor.extract %table[%k] : !f
      %more = arith.addf %sum, %v : f32
      scf.yield %more : f32
    }
    linalg.yield %y : f32
  } -> !f
  return %r : !f
}

// The index is the accumulator.
func.func @automaton(%next: tensor<2x2xi32>, %text: !i) -> tensor<i32> {
  %start = arith.constant dense<0> : tensor<i32>
  %r = linalg.generic {indexing_maps = [#each, #all], iterator_types = ["reduction"]}
      ins(%text : !i) outs(%start : tensor<i32>) {
  ^bb0(%letter: i32, %state: i32):
    %i = arith.index_cast %state : i32 to index
    %j = arith.index_cast %letter : i32 to index
    %v = tensor.extract %next[%i, %j] : tensor<2x2xi32>
    linalg.yield %v : i32
  } -> tensor<i32>
  return %r : tensor<i32>
}

func.func @repeated(%table: !f, %ids: !i, %times: index) -> !f {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %k = %c0 to %times step %c1 iter_args(%current = %table) -> !f {
    %next = func.call @take(%current, %ids) : (!f, !i) -> !f
    scf.yield %next : !f
  }
  return %r : !f
}

func.func @padded(%table: tensor<2xf32>, %x: !f) -> !f {
  %r = tensor.pad %x low[2] high[0] {
  ^bb0(%i: index):
    %v = tensor.extract %table[%i] : tensor<2xf32>
    tensor.yield %v : f32
  } : !f to !f
  return %r : !f
}

func.func @divide(%a: !i, %b: !i) -> (!i, !i) {
  %q = arith.divsi %a, %b : !i
  %r = arith.remsi %a, %b : !i
  return %q, %r : !i, !i
}

func.func @divide_scalars(%a: i32, %b: i32) -> i32 {
  %q = arith.floordivsi %a, %b : i32
  return %q : i32
}

// It has no result to fetch.
func.func @count(%ids: tensor<3xi32>) {
  %none = arith.constant 0 : i32
  %r = linalg.generic #map ins(%ids : tensor<3xi32>) outs(%ids : tensor<3xi32>) {
  ^bb0(%id: i32, %old: i32):
    %ok = arith.cmpi sge, %id, %none : i32
    cf.assert %ok, "counts are not negative"
    %y = arith.addi %old, %id : i32
    linalg.yield %y : i32
  } -> tensor<3xi32>
  return
}

func.func @scatter(%values: tensor<2x1xf32>, %whole: !f, %at: tensor<2x1xi32>) -> !f {
  %r = tensor.scatter %values into %whole[%at] scatter_dims([0]) unique
      : (tensor<2x1xf32>, !f, tensor<2x1xi32>) -> !f
  return %r : !f
}

// Both follow links to node 0. With its index clamped, a bad link would lead to itself for ever.
func.func @chase_in_kernel(%links: tensor<3xi32>, %starts: tensor<1xi32>) -> tensor<1xi32> {
  %none = arith.constant 0 : i32
  %r = linalg.generic #map ins(%starts : tensor<1xi32>) outs(%starts : tensor<1xi32>) {
  ^bb0(%start: i32, %old: i32):
    %end:2 = scf.while (%node = %start, %steps = %none) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %node, %none : i32
      scf.condition(%more) %node, %steps : i32, i32
    } do {
    ^bb0(%node: i32, %steps: i32):
      %at = arith.index_cast %node : i32 to index
      %next = tensor.extract %links[%at] : tensor<3xi32>
      %sum = arith.addi %steps, %node : i32
      scf.yield %next, %sum : i32, i32
    }
    linalg.yield %end#1 : i32
  } -> tensor<1xi32>
  return %r : tensor<1xi32>
}

func.func @chase_on_host(%links: tensor<3xi32>, %starts: tensor<2xi32>) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %none = arith.constant 0 : i32
  %r = scf.while (%nodes = %starts) : (tensor<2xi32>) -> tensor<2xi32> {
    %first = tensor.extract %nodes[%c0] : tensor<2xi32>
    %more = arith.cmpi ne, %first, %none : i32
    scf.condition(%more) %nodes : tensor<2xi32>
  } do {
  ^bb0(%nodes: tensor<2xi32>):
    %next = linalg.generic #map ins(%nodes : tensor<2xi32>) outs(%nodes : tensor<2xi32>) {
    ^bb0(%node: i32, %old: i32):
      %at = arith.index_cast %node : i32 to index
      %v = tensor.extract %links[%at] : tensor<3xi32>
      linalg.yield %v : i32
    } -> tensor<2xi32>
    scf.yield %next : tensor<2xi32>
  }
  return %r : tensor<2xi32>
}

func.func private @look_up(%table: tensor<5xi32>, %ids: tensor<2xi32>) -> tensor<2xi32> {
  %found = linalg.map ins(%ids : tensor<2xi32>) outs(%ids : tensor<2xi32>) (%id: i32) {
    %at = arith.index_cast %id : i32 to index
    %one = tensor.extract %table[%at] : tensor<5xi32>
    linalg.yield %one : i32
  }
  return %found : tensor<2xi32>
}

// MLIR would answer each of these lookups without a look at its index.
func.func @foldable(%ids: tensor<2xi32>, %i: index, %j: index, %k: index, %points: tensor<1x1xi64>)
    -> (tensor<2xi32>, i32, i32, tensor<2xi32>, tensor<1xi32>) {
  %sevens = arith.constant dense<7> : tensor<5xi32>
  %counting = tensor.generate {
  ^bb0(%at: index):
    %number = arith.index_cast %at : index to i32
    tensor.yield %number : i32
  } : tensor<5xi32>
  %0 = call @look_up(%sevens, %ids) : (tensor<5xi32>, tensor<2xi32>) -> tensor<2xi32>
  %1 = tensor.extract %sevens[%i] : tensor<5xi32>
  %2 = tensor.extract %counting[%j] : tensor<5xi32>
  %same = arith.maxsi %sevens, %sevens : tensor<5xi32>
  %3 = tensor.extract_slice %same[%k] [2] [1] : tensor<5xi32> to tensor<2xi32>
  %4 = tensor.gather %sevens[%points] gather_dims([0]) : (tensor<5xi32>, tensor<1x1xi64>) -> tensor<1xi32>
  return %0, %1, %2, %3, %4 : tensor<2xi32>, i32, i32, tensor<2xi32>, tensor<1xi32>
}

// It would also drop the first slice, and give the second the size of its cast.
func.func @sliced(%x: tensor<5xf32>, %at: index, %size: index) -> (tensor<5xf32>, tensor<2xf32>) {
  %part = tensor.extract_slice %x[%at] [2] [1] : tensor<5xf32> to tensor<2xf32>
  %0 = tensor.insert_slice %part into %x[%at] [2] [1] : tensor<2xf32> into tensor<5xf32>
  %start = tensor.extract_slice %x[0] [%size] [1] : tensor<5xf32> to tensor<?xf32>
  %1 = tensor.cast %start : tensor<?xf32> to tensor<2xf32>
  return %0, %1 : tensor<5xf32>, tensor<2xf32>
}
