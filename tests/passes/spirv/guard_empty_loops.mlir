// Gives a loop that never runs its starting values as results, which SPIR-V would leave undefined.
// PASSES: backends.spirv.gaps:guard_empty_loops

// CHECK-LABEL: @carries
// CHECK: %[[LOOP:.*]] = scf.for
// CHECK: %[[RUNS:.*]] = arith.cmpi slt, %arg0, %arg1
// CHECK: %[[RESULT:.*]] = arith.select %[[RUNS]], %[[LOOP]], %arg3
// CHECK: return %[[RESULT]]
// CHECK-LABEL: @carries_nothing
// CHECK-NOT: arith.select
gpu.module @kernels {
  func.func @carries(%from: index, %to: index, %step: index, %start: f32) -> f32 {
    %0 = scf.for %i = %from to %to step %step iter_args(%x = %start) -> f32 {
      %1 = arith.addf %x, %x : f32
      scf.yield %1 : f32
    }
    return %0 : f32
  }
  func.func @carries_nothing(%from: index, %to: index, %step: index) {
    scf.for %i = %from to %to step %step {
    }
    return
  }
}
