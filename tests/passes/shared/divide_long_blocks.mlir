// Starts a new block after every 64 ops that have regions.
// PASSES: func.func(affine-loop-unroll{unroll-factor=70}); passes.long_blocks:divide_long_blocks

// CHECK-LABEL: @many
// CHECK: %[[RESULT:.*]] = scf.execute_region -> i32
// CHECK-COUNT-64: scf.if
// CHECK: cf.br ^bb1
// CHECK-COUNT-6: scf.if
// CHECK: return %[[RESULT]]
func.func @many(%x: i32, %doubles: i1) -> i32 {
  %last = affine.for %i = 0 to 70 iter_args(%v = %x) -> i32 {
    %next = scf.if %doubles -> i32 {
      %twice = arith.addi %v, %v : i32
      scf.yield %twice : i32
    } else {
      scf.yield %v : i32
    }
    affine.yield %next : i32
  }
  return %last : i32
}

// CHECK-LABEL: @few
// CHECK-NOT: scf.execute_region
func.func @few(%stops: i1) {
  scf.if %stops {
  }
  return
}
