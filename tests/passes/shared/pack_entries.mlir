// Gives the runtime one function that calls any entry through two arrays of slots.
// PASSES: passes.entries:pack_entries

// The arena's address is in slot 0, and the scalar in slot 1.
// CHECK-LABEL: @entry.negate(%arg0: !llvm.ptr, %arg1: !llvm.ptr)
// CHECK: %[[SLOT:.*]] = llvm.getelementptr %arg0[1]
// CHECK: %[[X:.*]] = llvm.load %[[SLOT]]
// CHECK: %[[Y:.*]] = arith.negf %[[X]]
// CHECK: %[[RESULT:.*]] = llvm.getelementptr %arg1[0]
// CHECK: llvm.store %[[Y]], %[[RESULT]]
// CHECK-LABEL: @_mlir_ciface_negate(%arg0: f32) -> f32
// CHECK: call @sconsMlirCallFromC
// CHECK: @sconsMlirSignature({{.*}} \22negate\22, \22arena\22: 256,
// CHECK-LABEL: @sconsMlirCall(%arg0: i64
// CHECK: %[[CHOSEN:.*]] = arith.cmpi eq, %arg0, %c0_i64
// CHECK: scf.if %[[CHOSEN]]
// CHECK-NEXT: call @entry.negate(%arg1, %arg2)
func.func @negate(%arena: memref<256xi8>, %x: f32) -> f32 {
  %0 = arith.negf %x : f32
  return %0 : f32
}

// -----

// ERROR: @odd takes or returns memref<4xi7>, which no file can hold
func.func @odd(%arena: memref<0xi8>, %x: memref<4xi7>) {
  return
}

// -----

// ERROR: weight 'w' is declared with two different types
func.func @first(%arena: memref<0xi8>, %w: memref<4xf32> {scons_mlir.weight = "w"}) {
  return
}
func.func @second(%arena: memref<0xi8>, %w: memref<8xf32> {scons_mlir.weight = "w"}) {
  return
}
