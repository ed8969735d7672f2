// Moves the check of the fault flag behind the last kernel.
// PASSES: passes.faults:postpone_faults

// CHECK: call @kernel
// CHECK-NEXT: memref.load
// CHECK-NEXT: arith.cmpi
// CHECK-NEXT: cf.assert
func.func private @kernel()
func.func @f(%flag: memref<i32>) {
  %one = arith.constant 1 : i32
  %code = memref.load %flag[] : memref<i32>
  %good = arith.cmpi ne, %code, %one : i32
  cf.assert %good, "second" {scons_mlir.fault = 1}
  call @kernel() : () -> ()
  return
}
