// Returns the fault flag for the runtime to read, and lists its messages.
// PASSES: passes.faults:defer_faults

// CHECK: -> memref<i32> attributes {scons_mlir.faults = ["", "second"]}
// CHECK-NOT: cf.assert
// CHECK: return %arg0
func.func private @kernel()
func.func @f(%flag: memref<i32>) {
  %one = arith.constant 1 : i32
  %code = memref.load %flag[] : memref<i32>
  %good = arith.cmpi ne, %code, %one : i32
  cf.assert %good, "second" {scons_mlir.fault = 1}
  return
}

// -----

// A later kernel may overwrite the flag, so the host must read it first.
// CHECK-NOT: scons_mlir.faults
// CHECK: cf.assert
func.func private @kernel()
func.func @f(%flag: memref<i32>) {
  %one = arith.constant 1 : i32
  %code = memref.load %flag[] : memref<i32>
  %good = arith.cmpi ne, %code, %one : i32
  cf.assert %good, "second" {scons_mlir.fault = 1}
  call @kernel() : () -> ()
  return
}
