// Orders and names bufferization's constants the same on every run.
// PASSES: passes.constants:order_constants

// CHECK: memref.global "private" constant @[[FIRST:\S+]] : memref<2xi32> = dense<[1, 2]>
// CHECK: memref.global "private" constant @[[SECOND:\S+]] : memref<2xi32> = dense<[3, 4]>
// CHECK: memref.get_global @[[FIRST]] :
// CHECK: memref.get_global @[[SECOND]] :
memref.global "private" constant @__constant_2xi32 : memref<2xi32> = dense<[3, 4]>
memref.global "private" constant @__constant_2xi32_0 : memref<2xi32> = dense<[1, 2]>
func.func @f() -> (memref<2xi32>, memref<2xi32>) {
  %0 = memref.get_global @__constant_2xi32_0 : memref<2xi32>
  %1 = memref.get_global @__constant_2xi32 : memref<2xi32>
  return %0, %1 : memref<2xi32>, memref<2xi32>
}
func.func @with_one_function_there_is_one_order() {
  return
}
