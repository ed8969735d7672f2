// Types and ops for which upstream's conversions to SPIR-V need help.
#id = affine_map<(i) -> (i)>
!z = tensor<300xcomplex<f32>>

func.func @bool_reductions(%x: tensor<300xf32>) -> (tensor<i1>, tensor<i1>) {
  %c = arith.constant dense<0.9> : tensor<300xf32>
  %m = arith.cmpf ogt, %x, %c : tensor<300xf32>
  %f = arith.constant dense<false> : tensor<i1>
  %r = linalg.reduce {arith.ori} ins(%m : tensor<300xi1>)
      outs(%f : tensor<i1>) dimensions = [0]
  %q = linalg.reduce {arith.xori} ins(%m : tensor<300xi1>)
      outs(%f : tensor<i1>) dimensions = [0]
  return %r, %q : tensor<i1>, tensor<i1>
}

func.func @bf16_reductions(%x: tensor<3x300xbf16>) -> (tensor<3xbf16>, tensor<3xbf16>) {
  %f = arith.constant dense<0xFF80> : tensor<3xbf16>
  %z = arith.constant dense<0.1> : tensor<3xbf16>
  %r = linalg.reduce {arith.maximumf} ins(%x : tensor<3x300xbf16>)
      outs(%f : tensor<3xbf16>) dimensions = [1]
  %s = linalg.reduce {arith.addf} ins(%x : tensor<3x300xbf16>)
      outs(%z : tensor<3xbf16>) dimensions = [1]
  return %r, %s : tensor<3xbf16>, tensor<3xbf16>
}

func.func @complex_select(%x: !z, %y: !z, %m: tensor<300xi1>) -> !z {
  %r = linalg.map ins(%x, %y, %m : !z, !z, tensor<300xi1>)
      outs(%x : !z) (%a: complex<f32>, %b: complex<f32>, %c: i1) {
    %k = complex.constant [1.0 : f32, 2.0 : f32] : complex<f32>
    %d = complex.div %a, %b : complex<f32>
    %s = arith.select %c, %d, %k : complex<f32>
    linalg.yield %s : complex<f32>
  }
  return %r : !z
}

func.func @scalars_and_branches(%x: tensor<300xi32>, %h: f16, %b: i1, %d: f64) -> tensor<300xf32> {
  %e = tensor.empty() : tensor<300xf32>
  %r = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%x : tensor<300xi32>)
      outs(%e : tensor<300xf32>) {
  ^bb0(%a: i32, %o: f32):
    %i = linalg.index 0 : index
    %c3 = index.constant 3
    %k = index.remu %i, %c3
    %lt = index.cmp ult(%k, %i)
    %k3 = index.ceildivs %i, %c3
    %k2 = arith.select %lt, %k3, %i : index
    %one = arith.constant 1 : i32
    %zero = arith.constant 0 : i32
    %n0 = index.casts %k2 : index to i32
    %w:2 = scf.while (%v = %n0, %n = %zero) : (i32, i32) -> (i32, i32) {
      %c = arith.cmpi sgt, %v, %one : i32
      scf.condition(%c) %v, %n : i32, i32
    } do {
    ^bb0(%v: i32, %n: i32):
      %v2 = arith.shrsi %v, %one : i32
      %n2 = arith.addi %n, %one : i32
      scf.yield %v2, %n2 : i32, i32
    }
    %t = scf.if %b -> f16 {
      %f = arith.sitofp %w#1 : i32 to f16
      %g = math.exp %f : f16
      scf.yield %g : f16
    } else {
      %f = arith.uitofp %w#1 : i32 to f16
      %g = arith.mulf %h, %f : f16
      scf.yield %g : f16
    }
    %lo, %hi = arith.mulsi_extended %a, %n0 : i32
    %hf = arith.sitofp %hi : i32 to f32
    %u = arith.extf %t : f16 to f32
    %df = arith.truncf %d : f64 to f32
    %bf = arith.sitofp %b : i1 to f32
    %s = arith.addf %u, %hf : f32
    %s2 = arith.addf %s, %df : f32
    %s3 = arith.addf %s2, %bf : f32
    linalg.yield %s3 : f32
  } -> tensor<300xf32>
  return %r : tensor<300xf32>
}
