// Makes each SPIR-V module a function for one invocation, and each launch a loop over its grid.
// PASSES: backends.spirv.on_cpu:run_grids_on_cpu

// CHECK-NOT: gpu.
// CHECK-LABEL: func.func @kernel(
// CHECK: %[[COUNT:.*]] = arith.muli %arg0, %arg1
// CHECK: call @kernel.part(%{{.*}}, %[[COUNT]])
// CHECK-LABEL: func.func @kernel.part(
// CHECK: scf.for %{{.*}} = %arg1 to %arg2
// CHECK: call @kernel.workgroup(
// CHECK-LABEL: func.func @kernel.workgroup(
// CHECK: scf.for %[[NUMBER:.*]] = %c0 to %c64
// CHECK-NEXT: call @kernel.invocation(%[[NUMBER]],
// CHECK-LABEL: func.func @kernel.invocation(
// CHECK: spirv.Constant 7
module attributes {gpu.container_module} {
  gpu.module @kernel_module {
    gpu.func @main(%slot: i64) kernel { gpu.return }
    spirv.module Logical GLSL450 {
      spirv.func @main() "None" {
        %0 = spirv.Constant 7 : i32
        spirv.Return
      }
    }
  }
  func.func @kernel(%columns: index, %rows: index, %one: index, %threads: index, %slot: i64) {
    gpu.launch_func @kernel_module::@main blocks in (%columns, %rows, %one)
        threads in (%threads, %one, %one) args(%slot : i64)
    return
  }
}

// -----

// ERROR: kernel: spirv-cpu runs a kernel with one barrier at most
module attributes {gpu.container_module} {
  gpu.module @kernel_module {
    gpu.func @main(%slot: i64) kernel { gpu.return }
    spirv.module Logical GLSL450 {
      spirv.func @main() "None" {
        spirv.ControlBarrier <Workgroup>, <Workgroup>, <None>
        spirv.ControlBarrier <Workgroup>, <Workgroup>, <None>
        spirv.Return
      }
    }
  }
  func.func @kernel(%n: index, %slot: i64) {
    gpu.launch_func @kernel_module::@main blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%slot : i64)
    return
  }
}
