// Makes each launch a call that hands the runtime the kernel's name, code, grid and arguments.
// PASSES: backends.vulkan.binaries:call_runtime

// CHECK: llvm.mlir.global private constant @kernel.name("kernel\00")
// CHECK: llvm.mlir.global private constant @kernel.code("CODE")
// CHECK-NOT: gpu.
// CHECK-LABEL: func.func @kernel(
// CHECK: %[[SLOTS:.*]] = llvm.alloca
// CHECK: llvm.store %arg4,
// CHECK: %[[NAME:.*]] = llvm.mlir.addressof @kernel.name
// CHECK: %[[CODE:.*]] = llvm.mlir.addressof @kernel.code
// CHECK: call @sconsMlirVulkanLaunch(%[[NAME]], %[[CODE]], %c4, %arg0, %arg1, %[[SLOTS]], %c1)
// CHECK-NEXT: return
module attributes {gpu.container_module} {
  gpu.binary @kernel_module [
    #gpu.object<#spirv.target_env<#spirv.vce<v1.5, [Shader], []>, #spirv.resource_limits<>>, "CODE">
  ]
  func.func @kernel(%columns: index, %rows: index, %one: index, %threads: index, %slot: i64) {
    gpu.launch_func @kernel_module::@main blocks in (%columns, %rows, %one)
        threads in (%threads, %one, %one) args(%slot : i64)
    return
  }
}
