// Gives each SPIR-V module its entry point, and only the capabilities that its types need.
// PASSES: backends.spirv.interface:declare_environment; convert-gpu-to-spirv; backends.spirv.interface:add_entry_points

// CHECK: gpu.func @main(%arg0: i64, %arg1: i64)
// CHECK-NEXT: gpu.return
// CHECK: spirv.module
// CHECK-NOT: Int8
// CHECK-SAME: Float64
// CHECK: spirv.GlobalVariable @arguments : !spirv.ptr<!spirv.struct<(i64 [0], i64 [8])>, PushConstant>
// CHECK: spirv.func @main()
// CHECK: %[[FIRST:.*]] = spirv.Load "PushConstant"
// CHECK: %[[X:.*]] = spirv.Bitcast %[[FIRST]]
// CHECK: spirv.FAdd %[[X]], %[[X]] {no_contraction}
// CHECK: spirv.EntryPoint "GLCompute" @main, @arguments
// CHECK: spirv.ExecutionMode @main "LocalSize", 64, 1, 1
// CHECK: spirv.ExecutionMode @main "SignedZeroInfNanPreserve", 64
gpu.module @twice_module {
  gpu.func @main(%bits: i64, %unused: i64) kernel
      attributes {spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [64, 1, 1]>} {
    %0 = arith.bitcast %bits : i64 to f64
    %1 = arith.addf %0, %0 : f64
    gpu.return
  }
}
