// Bufferizes a whole call with no copy of its input, and makes a kernel of its kind's loops.
// PASSES: passes.whole:describe_accesses; one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}; canonicalize; passes.whole:write_whole_kernels

// CHECK-LABEL: @f
// CHECK-NOT: memref.copy
// CHECK: %[[RESULT:.*]] = memref.alloc
// CHECK: call @[[KERNEL:scan_runs_4_f32_[0-9a-f]+]](
// CHECK: return %[[RESULT]]
// CHECK: module @scons_mlir.whole_kernels
// CHECK: func.func @[[KERNEL]](%arg0: memref<4xf32, strided<[2]>> {llvm.noalias, llvm.readonly
// CHECK: scf.forall
// CHECK: arith.addf
func.func private @add(%a: f32, %b: f32) -> f32 {
  %c = arith.addf %a, %b : f32
  return %c : f32
}
func.func private @sums(tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> attributes {
    scons_mlir.kind = "scan_runs", scons_mlir.options = {axis = 0, run = 0, width = 1},
    scons_mlir.body = @add}
func.func @f(%x: tensor<8xf32>) -> tensor<4xf32> {
  %odd = tensor.extract_slice %x[1] [4] [2] : tensor<8xf32> to tensor<4xf32>
  %room = tensor.empty() : tensor<4xf32>
  %r = call @sums(%odd, %room) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
