// One entry for each case of test_ops.py.
!v = tensor<4xf32>
!m = tensor<3x4xf32>
!open = tensor<?xf32>
#each = affine_map<(i) -> (i)>
#all = affine_map<(i, j) -> (i, j)>
#map = {indexing_maps = [#each, #each], iterator_types = ["parallel"]}

func.func @from_elements(%x: !v) -> tensor<2x2xf32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %a = tensor.extract %x[%c0] : !v
  %b = tensor.extract %x[%c3] : !v
  %r = tensor.from_elements %b, %a, %a, %b : tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}
func.func @splat(%x: f32, %n: index) -> tensor<?x2xf32> {
  %r = tensor.splat %x[%n] : tensor<?x2xf32>
  return %r : tensor<?x2xf32>
}
func.func @generate(%n: index) -> tensor<?xindex> {
  %r = tensor.generate %n {
  ^bb0(%i: index):
    %square = arith.muli %i, %i : index
    tensor.yield %square : index
  } : tensor<?xindex>
  return %r : tensor<?xindex>
}
func.func @reshape(%x: !m, %shape: tensor<2xi32>) -> (tensor<?x?xf32>, tensor<4x3xf32>) {
  %fixed = arith.constant dense<[4, 3]> : tensor<2xindex>
  %a = tensor.reshape %x(%shape) : (!m, tensor<2xi32>) -> tensor<?x?xf32>
  %b = tensor.reshape %x(%fixed) : (!m, tensor<2xindex>) -> tensor<4x3xf32>
  return %a, %b : tensor<?x?xf32>, tensor<4x3xf32>
}
func.func @reshape_slice(%x: tensor<?x?xf32>) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %part = tensor.extract_slice %x[0, 1] [%rows, 2] [1, 1] : tensor<?x?xf32> to tensor<?x2xf32>
  %shape = tensor.from_elements %c2, %rows : tensor<2xindex>
  %r = tensor.reshape %part(%shape) : (tensor<?x2xf32>, tensor<2xindex>) -> tensor<?x3xf32>
  return %r : tensor<?x3xf32>
}
func.func @gather(%x: !m, %points: tensor<?x2xindex>, %columns: tensor<2x1xi32>)
    -> (!open, tensor<2x3x1xf32>) {
  %a = tensor.gather %x[%points] gather_dims([0, 1]) : (!m, tensor<?x2xindex>) -> !open
  %b = tensor.gather %x[%columns] gather_dims([1]) : (!m, tensor<2x1xi32>) -> tensor<2x3x1xf32>
  return %a, %b : !open, tensor<2x3x1xf32>
}
func.func @scatter(%x: !m, %rows: tensor<2x4xf32>, %at: tensor<2x1xindex>) -> !m {
  %r = tensor.scatter %rows into %x[%at] scatter_dims([0]) unique
      : (tensor<2x4xf32>, !m, tensor<2x1xindex>) -> !m
  return %r : !m
}
func.func @bitcast(%x: !v) -> (tensor<4xi32>, tensor<4xui32>) {
  %a = arith.bitcast %x : !v to tensor<4xi32>
  %b = tensor.bitcast %x : !v to tensor<4xui32>
  return %a, %b : tensor<4xi32>, tensor<4xui32>
}
!bytes = tensor<4xui8>
func.func @unsigned(%x: !bytes) -> (!v, !bytes, !bytes, tensor<2xui8>) {
  %signless = builtin.unrealized_conversion_cast %x : !bytes to tensor<4xi8>
  %floats = arith.uitofp %signless : tensor<4xi8> to !v
  %e = tensor.empty() : !bytes
  %halves = linalg.generic #map ins(%x : !bytes) outs(%e : !bytes) {
  ^bb0(%in: ui8, %out: ui8):
    %two = arith.constant 2 : i8
    %bits = builtin.unrealized_conversion_cast %in : ui8 to i8
    %half = arith.divui %bits, %two : i8
    %r = builtin.unrealized_conversion_cast %half : i8 to ui8
    linalg.yield %r : ui8
  } -> !bytes
  %reversed = tosa.reverse %x {axis = 0 : i32} : (!bytes) -> !bytes
  %table = arith.constant dense<[1, 254]> : tensor<2xui8>
  return %floats, %halves, %reversed, %table : !v, !bytes, !bytes, tensor<2xui8>
}
!z = tensor<4xcomplex<f32>>
func.func @complex(%x: !z) -> (!z, !v, !z, tensor<complex<f32>>) {
  %e = tensor.empty() : !z
  %f = tensor.empty() : !v
  %squares = linalg.mul ins(%x, %x : !z, !z) outs(%e : !z) -> !z
  %lengths = linalg.map { complex.abs } ins(%x : !z) outs(%f : !v)
  %powers = linalg.map { complex.exp } ins(%x : !z) outs(%e : !z)
  %i = arith.constant dense<(0.0, 1.0)> : tensor<complex<f32>>
  %sum = linalg.reduce { complex.add } ins(%x : !z) outs(%i : tensor<complex<f32>>) dimensions = [0]
  return %squares, %lengths, %powers, %sum : !z, !v, !z, tensor<complex<f32>>
}
!tiles = tensor<2x2x2x2xf32>
func.func @pack(%x: !m) -> (!tiles, !m) {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !tiles
  %f = tensor.empty() : !m
  %tiles = linalg.pack %x padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [2, 2]
      into %e : !m -> !tiles
  %copy = arith.maximumf %tiles, %tiles : !tiles
  %abs = math.absf %copy : !tiles
  %back = linalg.unpack %abs inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %f : !tiles -> !m
  return %tiles, %back : !tiles, !m
}
!rows = tensor<?x4xf32>
!pairs = tensor<?x4x2xf32>
func.func @pack_open(%x: !rows) -> (!pairs, !rows) {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : !rows
  %half = arith.ceildivui %n, %c2 : index
  %e = tensor.empty(%half) : !pairs
  %f = tensor.empty(%n) : !rows
  %pairs = linalg.pack %x padding_value(%zero : f32) inner_dims_pos = [0] inner_tiles = [2]
      into %e : !rows -> !pairs
  %abs = math.absf %pairs : !pairs
  %back = linalg.unpack %abs inner_dims_pos = [0] inner_tiles = [2] into %f : !pairs -> !rows
  return %pairs, %back : !pairs, !rows
}
func.func @forall(%x: !m) -> !m {
  %e = tensor.empty() : !m
  %r = scf.forall (%i) in (3) shared_outs(%out = %e) -> !m {
    %row = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : !m to !v
    %squares = arith.mulf %row, %row : !v
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %squares into %out[%i, 0] [1, 4] [1, 1] : !v into !m
    }
  }
  return %r : !m
}
func.func @switch(%x: !v, %n: index) -> !v {
  %r = scf.index_switch %n -> !v
  case 1 {
    scf.yield %x : !v
  }
  case 2 {
    %negated = arith.negf %x : !v
    scf.yield %negated : !v
  }
  default {
    %zeros = arith.constant dense<0.0> : !v
    scf.yield %zeros : !v
  }
  return %r : !v
}
func.func @branches(%x: !v, %n: i64) -> !v {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  cf.br ^head(%x, %zero : !v, i64)
^head(%v: !v, %i: i64):
  %more = arith.cmpi slt, %i, %n : i64
  cf.cond_br %more, ^body, ^end
^body:
  %twice = arith.addf %v, %v : !v
  %next = arith.addi %i, %one : i64
  cf.br ^head(%twice, %next : !v, i64)
^end:
  return %v : !v
}
func.func @early_return(%x: !v, %same: i1) -> !v {
  cf.cond_br %same, ^same, ^other
^same:
  return %x : !v
^other:
  %r = call @square(%x) : (!v) -> !v
  return %r : !v
}
func.func @square(%x: !v) -> !v {
  %r = arith.mulf %x, %x : !v
  return %r : !v
}
func.func @calls(%x: !v) -> !v {
  %f = func.constant @square : (!v) -> !v
  %a = call @square(%x) : (!v) -> !v
  %b = func.call_indirect %f(%a) : (!v) -> !v
  return %b : !v
}
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
ml_program.global private @table(dense<[1.0, 2.0, 3.0, 4.0]> : !v) : !v
func.func @global(%x: !v) -> !v {
  %table = ml_program.global_load_const @table : !v
  %r = arith.addf %x, %table : !v
  return %r : !v
}
!square = tensor<4x4xf32>
func.func @diagonal(%x: !v) -> (!square, !square) {
  %zeros = arith.constant dense<0.0> : !square
  %r = linalg.generic {indexing_maps = [#each, affine_map<(i) -> (i, i)>],
      iterator_types = ["parallel"]} ins(%x : !v) outs(%zeros : !square) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !square
  return %r, %r : !square, !square
}
func.func @every_other(%x: !v, %y: tensor<12xf32>) -> tensor<12xf32> {
  %r = linalg.generic {indexing_maps = [#each, affine_map<(i) -> (2 * i)>],
      iterator_types = ["parallel"]} ins(%x : !v) outs(%y : tensor<12xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<12xf32>
  return %r : tensor<12xf32>
}
func.func private @last(%x: tensor<3x?xf32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  %r = linalg.generic {indexing_maps = [#all, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x?xf32>) outs(%start : tensor<3xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<3xf32>
  return %r : tensor<3xf32>
}
func.func @last_wins(%x: tensor<3x?xf32>, %y: tensor<3x?xf32>, %start: tensor<3xf32>)
    -> (tensor<3xf32>, tensor<3xf32>) {
  %a = call @last(%x, %start) : (tensor<3x?xf32>, tensor<3xf32>) -> tensor<3xf32>
  %b = call @last(%y, %start) : (tensor<3x?xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %a, %b : tensor<3xf32>, tensor<3xf32>
}
func.func @two_results(%x: !m) -> (!m, tensor<4x3xf32>) {
  %e = tensor.empty() : tensor<4x3xf32>
  %r:2 = linalg.generic {indexing_maps = [#all, #all, affine_map<(i, j) -> (j, i)>],
      iterator_types = ["parallel", "parallel"]} ins(%x : !m) outs(%x, %e : !m, tensor<4x3xf32>) {
  ^bb0(%in: f32, %a: f32, %b: f32):
    %negated = arith.negf %a : f32
    %square = arith.mulf %in, %in : f32
    linalg.yield %negated, %square : f32, f32
  } -> (!m, tensor<4x3xf32>)
  return %r#0, %r#1 : !m, tensor<4x3xf32>
}
func.func @no_results(%x: !v) -> !v {
  linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]} ins(%x : !v) {
  ^bb0(%in: f32):
    %number = arith.cmpf ord, %in, %in : f32
    cf.assert %number, "not a number"
    linalg.yield
  }
  return %x : !v
}
!none = tensor<3x0xf32>
func.func @nothing(%x: !none, %y: !m) -> (tensor<0x3xf32>, tensor<3x3xf32>, !m) {
  %e = tensor.empty() : tensor<0x3xf32>
  %zeros = arith.constant dense<0.0> : tensor<3x3xf32>
  %t = linalg.transpose ins(%x : !none) outs(%e : tensor<0x3xf32>) permutation = [1, 0]
  %p = linalg.matmul ins(%x, %t : !none, tensor<0x3xf32>)
      outs(%zeros : tensor<3x3xf32>) -> tensor<3x3xf32>
  %both = tensor.concat dim(1) %y, %x : (!m, !none) -> !m
  return %t, %p, %both : tensor<0x3xf32>, tensor<3x3xf32>, !m
}
!flat = tensor<0x?xf32>
func.func @join_nothing(%x: !flat) -> !flat {
  %zero = arith.constant 0.0 : f32
  %both = tensor.concat dim(1) %x, %x : (!flat, !flat) -> !flat
  %r = tensor.pad %both low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !flat to !flat
  return %r : !flat
}
func.func @one_window(%x: tensor<?xf32>, %w: tensor<3xf32>) -> tensor<1xf32> {
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  %r = linalg.conv_1d ins(%x, %w : tensor<?xf32>, tensor<3xf32>)
      outs(%zero : tensor<1xf32>) -> tensor<1xf32>
  return %r : tensor<1xf32>
}
func.func @same_kernel(%x: !m, %y: tensor<2x6xf32>) -> (!m, tensor<2x6xf32>) {
  %a = arith.negf %x : !m
  %b = arith.negf %y : tensor<2x6xf32>
  return %a, %b : !m, tensor<2x6xf32>
}
func.func @yields_twice(%x: !open, %n: index) -> (!open, !open) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9.0 : f32
  %negated = arith.negf %x : !open
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %negated) -> (!open, !open) {
    %set = tensor.insert %nine into %a[%i] : !open
    %sum = arith.addf %set, %b : !open
    scf.yield %sum, %sum : !open, !open
  }
  return %r#0, %r#1 : !open, !open
}
func.func @lookup(%x: !open, %at: tensor<?x1xindex>) -> !open {
  %r = tensor.gather %x[%at] gather_dims([0]) : (!open, tensor<?x1xindex>) -> !open
  return %r : !open
}
func.func @open_loop(%x: !open, %n: index) -> !open {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> !open {
    %reversed = tosa.reverse %v {axis = 0 : i32} : (!open) -> !open
    scf.yield %reversed : !open
  }
  return %r : !open
}
func.func @random(%seed: i32) -> tensor<30x40xf32> {
  %low = arith.constant 2.0 : f64
  %high = arith.constant 3.0 : f64
  %e = tensor.empty() : tensor<30x40xf32>
  %r = linalg.fill_rng_2d ins(%low, %high, %seed : f64, f64, i32)
      outs(%e : tensor<30x40xf32>) -> tensor<30x40xf32>
  return %r : tensor<30x40xf32>
}
func.func @open_bias(%x: !m, %bias: !open) -> !v {
  %zeros = arith.constant dense<0.0> : !v
  %sums = linalg.reduce { arith.addf } ins(%x : !m) outs(%zeros : !v) dimensions = [0]
  %r = linalg.add ins(%bias, %sums : !open, !v) outs(%zeros : !v) -> !v
  return %r : !v
}
func.func @empty_product(%x: tensor<0x3xf32>, %y: !m) -> tensor<0x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<0x4xf32>
  %r = linalg.matmul ins(%x, %y : tensor<0x3xf32>, !m)
      outs(%zeros : tensor<0x4xf32>) -> tensor<0x4xf32>
  return %r : tensor<0x4xf32>
}
func.func @reverse_in_loop(%x: !v, %n: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> !v {
    %reversed = tosa.reverse %v {axis = 0 : i32} : (!v) -> !v
    scf.yield %reversed : !v
  }
  return %r : !v
}
func.func @shift(%x: !v) -> !v {
  %twice = arith.addf %x, %x : !v
  %head = tensor.extract_slice %twice[0] [3] [1] : !v to tensor<3xf32>
  %r = tensor.insert_slice %head into %twice[1] [3] [1] : tensor<3xf32> into !v
  return %r : !v
}
func.func @pad_by_position(%x: !open, %n: index) -> !open {
  %r = tensor.pad %x low[%n] high[1] {
  ^bb0(%i: index):
    %integer = arith.index_cast %i : index to i32
    %float = arith.sitofp %integer : i32 to f32
    tensor.yield %float : f32
  } : !open to !open
  return %r : !open
}
func.func @copy(%x: !m) -> (tensor<3x4xf64>, !m) {
  %e = bufferization.alloc_tensor() : tensor<3x4xf64>
  %wide = linalg.copy ins(%x : !m) outs(%e : tensor<3x4xf64>) -> tensor<3x4xf64>
  %same = bufferization.alloc_tensor() copy(%x) : !m
  return %wide, %same : tensor<3x4xf64>, !m
}
func.func @affine(%x: !v) -> !v {
  %r = affine.for %i = 0 to 3 iter_args(%v = %x) -> !v {
    %twice = arith.addf %v, %v : !v
    affine.yield %twice : !v
  }
  return %r : !v
}
func.func @nibbles(%x: tensor<4xi8>) -> tensor<4xi8> {
  %low = arith.trunci %x : tensor<4xi8> to tensor<4xi4>
  %part = tensor.extract_slice %low[1] [3] [1] : tensor<4xi4> to tensor<3xi4>
  %wide = arith.extsi %part : tensor<3xi4> to tensor<3xi8>
  %r = tensor.insert_slice %wide into %x[1] [3] [1] : tensor<3xi8> into tensor<4xi8>
  return %r : tensor<4xi8>
}
func.func @empty_window(%x: !open, %w: !open, %out: !open) -> !open {
  %r = linalg.conv_1d ins(%x, %w : !open, !open) outs(%out : !open) -> !open
  return %r : !open
}
func.func @scatter_apart(%x: tensor<3x?x2xf32>, %new: tensor<?x1x?xf32>, %at: tensor<?x1x2xi32>)
    -> tensor<3x?x2xf32> {
  %r = tensor.scatter %new into %x[%at] scatter_dims([0, 2]) unique
      : (tensor<?x1x?xf32>, tensor<3x?x2xf32>, tensor<?x1x2xi32>) -> tensor<3x?x2xf32>
  return %r : tensor<3x?x2xf32>
}
func.func @scatter_many(%x: tensor<3x2xf32>, %new: tensor<200x2xf32>, %at: tensor<200x1xi64>)
    -> tensor<3x2xf32> {
  %r = tensor.scatter %new into %x[%at] scatter_dims([0]) unique
      : (tensor<200x2xf32>, tensor<3x2xf32>, tensor<200x1xi64>) -> tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}
func.func @counts(%places: tensor<?xindex>, %start: tensor<?xi32>) -> (tensor<?xi32>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %n = tensor.dim %places, %c0 : tensor<?xindex>
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%counts = %start, %seen = %c0) -> (tensor<?xi32>, index) {
    %place = tensor.extract %places[%i] : tensor<?xindex>
    %old = tensor.extract %counts[%place] : tensor<?xi32>
    %new = arith.addi %old, %one : i32
    %next = tensor.insert %new into %counts[%place] : tensor<?xi32>
    %more = arith.addi %seen, %c1 : index
    scf.yield %next, %more : tensor<?xi32>, index
  }
  return %r#0, %r#1 : tensor<?xi32>, index
}
// Sorts the first %n elements by swapping neighbours, and steps back after each swap.
func.func @swaps(%x: !open, %n: index) -> (!open, !open) {
  %c1 = arith.constant 1 : index
  %r:2 = scf.while (%v = %x, %i = %c1) : (!open, index) -> (!open, index) {
    %goes_on = arith.cmpi ult, %i, %n : index
    scf.condition(%goes_on) %v, %i : !open, index
  } do {
  ^bb0(%v: !open, %i: index):
    %before = arith.subi %i, %c1 : index
    %a = tensor.extract %v[%before] : !open
    %b = tensor.extract %v[%i] : !open
    %is_wrong = arith.cmpf ogt, %a, %b : f32
    %next:2 = scf.if %is_wrong -> (!open, index) {
      %half = tensor.insert %b into %v[%before] : !open
      %both = tensor.insert %a into %half[%i] : !open
      %back = arith.maxui %before, %c1 : index
      scf.yield %both, %back : !open, index
    } else {
      %on = arith.addi %i, %c1 : index
      scf.yield %v, %on : !open, index
    }
    scf.yield %next#0, %next#1 : !open, index
  }
  return %r#0, %x : !open, !open
}
func.func @old_and_new(%x: !v, %n: index) -> !v {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%v = %x) -> !v {
    %before = arith.subi %i, %c1 : index
    %old = tensor.extract %x[%before] : !v
    %next = tensor.insert %old into %v[%i] : !v
    scf.yield %next : !v
  }
  return %r : !v
}
func.func @rows_apart(%x: tensor<200x9xf32>) -> tensor<200x9xf32> {
  %r = scf.forall (%i) = (0) to (200) step (2) shared_outs(%out = %x) -> tensor<200x9xf32> {
    %rows = tensor.extract_slice %x[%i, 0] [2, 9] [1, 1] : tensor<200x9xf32> to tensor<2x9xf32>
    %zeros = arith.constant dense<0.0> : tensor<2xf32>
    %sums = linalg.reduce { arith.addf } ins(%rows : tensor<2x9xf32>) outs(%zeros : tensor<2xf32>) dimensions = [1]
    %wide = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%rows : tensor<2x9xf32>) dimensions = [1]
    %shares = arith.divf %rows, %wide : tensor<2x9xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %shares into %out[%i, 0] [2, 9] [1, 1] : tensor<2x9xf32> into tensor<200x9xf32>
    }
  }
  return %r : tensor<200x9xf32>
}
func.func @overlapping(%x: tensor<?x9xf32>, %start: tensor<?x7xf32>) -> tensor<?x7xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x9xf32>
  %windows = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 3, 3] : tensor<?x9xf32> into tensor<?x3x3xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(b, i, j) -> (b, i, j)>, affine_map<(b, i, j) -> (b, i * 2 + j)>],
                       iterator_types = ["parallel", "reduction", "reduction"]}
      ins(%windows : tensor<?x3x3xf32>) outs(%start : tensor<?x7xf32>) {
  ^bb0(%a: f32, %old: f32):
    %sum = arith.addf %old, %a : f32
    linalg.yield %sum : f32
  } -> tensor<?x7xf32>
  return %r : tensor<?x7xf32>
}
func.func @open_while(%x: !open, %n: index) -> !open {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.while (%v = %x, %i = %c0) : (!open, index) -> (!open, index) {
    %goes_on = arith.cmpi ult, %i, %n : index
    scf.condition(%goes_on) %v, %i : !open, index
  } do {
  ^bb0(%v: !open, %i: index):
    %reversed = tosa.reverse %v {axis = 0 : i32} : (!open) -> !open
    %next = arith.addi %i, %c1 : index
    scf.yield %reversed, %next : !open, index
  }
  return %r#0 : !open
}
