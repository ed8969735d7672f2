// Declares each large constant as an external symbol, which its own object file defines.
// PASSES: passes.constants:link_constants

// CHECK: memref.global constant @sconsMlirData0 : memref<2xi8>{{$}}
// CHECK: memref.global "private" constant @small : memref<2xi8> = dense<[1, 2]>
// CHECK: memref.get_global @sconsMlirData0
// CHECK: memref.get_global @small
memref.global "private" constant @large : memref<2xi8> = dense_resource<sconsMlirData0>
memref.global "private" constant @small : memref<2xi8> = dense<[1, 2]>
func.func @both() -> (memref<2xi8>, memref<2xi8>) {
  %0 = memref.get_global @large : memref<2xi8>
  %1 = memref.get_global @small : memref<2xi8>
  return %0, %1 : memref<2xi8>, memref<2xi8>
}
