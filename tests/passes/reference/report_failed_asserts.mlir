// Makes each assert on the host a call of the runtime, with one copy of each message.
// PASSES: backends.reference.checks:report_failed_asserts

// CHECK-LABEL: @twice
// CHECK: %[[FAILS:.*]] = arith.xori %arg0, %true
// CHECK-NEXT: scf.if %[[FAILS]]
// CHECK-NEXT: %[[MESSAGE:.*]] = llvm.mlir.addressof @message.0
// CHECK-NEXT: call @sconsMlirFail(%[[MESSAGE]])
// CHECK: llvm.mlir.addressof @message.0
// CHECK: llvm.mlir.global private constant @message.0("too large\00")
// CHECK-NOT: @message.1
func.func @twice(%first: i1, %second: i1) {
  cf.assert %first, "too large"
  cf.assert %second, "too large"
  return
}

// -----

// CHECK-LABEL: @device
// CHECK-NEXT: cf.assert
gpu.module @kernels {
  gpu.func @device(%fits: i1) kernel {
    cf.assert %fits, "too large"
    gpu.return
  }
}
