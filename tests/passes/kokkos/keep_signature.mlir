// Drops the entries, which the emitted C++ replaces, and keeps what describes them to the runtime.
// PASSES: passes.entries:pack_entries; cse; backends.kokkos:_keep_signature

// CHECK-NOT: @entry.identity
// CHECK: func.func private @sconsMlirCallFromC
// CHECK: func.func @_mlir_ciface_identity
// CHECK: llvm.mlir.global external constant @sconsMlirSignature
// CHECK-NOT: @sconsMlirCall(
func.func @identity(%arena: memref<0xi8>, %x: f32) -> f32 {
  return %x : f32
}
