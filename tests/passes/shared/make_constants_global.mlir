// Gives each distinct tensor constant a global, named in the order of first use.
// PASSES: passes.constants:make_constants_global

// CHECK: memref.global "private" constant @__constant_0 : memref<2xi32> = dense<[1, 2]>
// CHECK-NEXT: memref.global "private" constant @__constant_1 : memref<2xi32> = dense<[3, 4]>
// CHECK-LABEL: @f
// CHECK: %[[BUFFER:.*]] = memref.get_global @__constant_0
// CHECK: %[[TENSOR:.*]] = bufferization.to_tensor %[[BUFFER]] restrict :
// CHECK: %[[SCALAR:.*]] = arith.constant 5
// CHECK: return %[[TENSOR]], %[[SCALAR]]
func.func @f() -> (tensor<2xi32>, i32) {
  %0 = arith.constant dense<[1, 2]> : tensor<2xi32>
  %1 = arith.constant 5 : i32
  return %0, %1 : tensor<2xi32>, i32
}

// CHECK-LABEL: @g
// CHECK: memref.get_global @__constant_1
// CHECK: memref.get_global @__constant_0
func.func @g() -> (tensor<2xi32>, tensor<2xi32>) {
  %0 = arith.constant dense<[3, 4]> : tensor<2xi32>
  %1 = arith.constant dense<[1, 2]> : tensor<2xi32>
  return %0, %1 : tensor<2xi32>, tensor<2xi32>
}
