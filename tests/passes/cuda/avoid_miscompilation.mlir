// Respells the device code that LLVM or libdevice would get wrong.
// PASSES: backends.cuda.miscompiled:avoid_miscompilation

// CHECK: llvm.mlir.global external @__dynamic_shmem__0
// CHECK: llvm.mlir.global internal @static
// CHECK-LABEL: @root
// CHECK-NEXT: %[[ROOT:.*]] = llvm.intr.sqrt(%arg0)
// CHECK-NEXT: llvm.return %[[ROOT]]
// CHECK-LABEL: @to_bool
// CHECK-NEXT: %[[WIDE:.*]] = llvm.fptoui %arg0 : f32 to i32
// CHECK-NEXT: %[[BOOL:.*]] = llvm.trunc %[[WIDE]] : i32 to i1
// CHECK-NEXT: llvm.fptoui %arg0 : f32 to i8
// CHECK-NEXT: llvm.return %[[BOOL]]
gpu.module @kernels {
  llvm.mlir.global internal @__dynamic_shmem__0() {addr_space = 3 : i32} : !llvm.array<0 x i8>
  llvm.mlir.global internal @static() {addr_space = 3 : i32} : !llvm.array<16 x i8>
  llvm.func @__nv_sqrtf(f32) -> f32
  llvm.func @root(%x: f32) -> f32 {
    %0 = llvm.call @__nv_sqrtf(%x) : (f32) -> f32
    llvm.return %0 : f32
  }
  llvm.func @to_bool(%x: f32) -> i1 {
    %0 = llvm.fptoui %x : f32 to i1
    %1 = llvm.fptoui %x : f32 to i8
    llvm.return %0 : i1
  }
}
