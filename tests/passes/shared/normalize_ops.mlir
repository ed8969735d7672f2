// Rewrites the ops that later passes do not know as constants, generics and plain reshapes.
// PASSES: passes.normalize:normalize_ops

// CHECK-NOT: ml_program
// CHECK-LABEL: @global
// CHECK-NEXT: %[[VALUE:.*]] = arith.constant dense<[1, 2]>
// CHECK-NEXT: return %[[VALUE]]
ml_program.global private @pair(dense<[1, 2]> : tensor<2xi32>) : tensor<2xi32>
func.func @global() -> tensor<2xi32> {
  %0 = ml_program.global_load_const @pair : tensor<2xi32>
  return %0 : tensor<2xi32>
}

// CHECK-LABEL: @splat
// CHECK: %[[EMPTY:.*]] = tensor.empty(%arg1)
// CHECK: %[[FILLED:.*]] = linalg.generic {{.*}} outs(%[[EMPTY]] :
// CHECK: return %[[FILLED]]
func.func @splat(%x: f32, %n: index) -> tensor<?xf32> {
  %0 = tensor.splat %x[%n] : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @reshape
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %arg0 {{.*}} into tensor<6xf32>
// CHECK: %[[NEW:.*]] = tensor.expand_shape %[[FLAT]] {{.*}} into tensor<3x2xf32>
// CHECK: return %[[NEW]]
func.func @reshape(%x: tensor<2x3xf32>, %shape: tensor<2xindex>) -> tensor<3x2xf32> {
  %0 = tensor.reshape %x(%shape) : (tensor<2x3xf32>, tensor<2xindex>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// -----

// Only poison of a tensor's type needs a stand-in.
// CHECK-LABEL: @poison
// CHECK-NEXT: ub.poison : f32
// CHECK-NEXT: tensor.empty() : tensor<4xf32>
func.func @poison() -> (f32, tensor<4xf32>) {
  %0 = ub.poison : f32
  %1 = ub.poison : tensor<4xf32>
  return %0, %1 : f32, tensor<4xf32>
}

// -----

// ERROR: 'ml_program.global_store' is not supported
ml_program.global private mutable @total(dense<0> : tensor<i32>) : tensor<i32>
func.func @store(%x: tensor<i32>) {
  ml_program.global_store @total = %x : tensor<i32>
  return
}

// -----

// CHECK-LABEL: @unsigned_table
// CHECK: %[[BYTE:.*]] = tensor.extract %arg0[%arg1] : tensor<256xui8>
// CHECK-NEXT: unrealized_conversion_cast %[[BYTE]] : ui8 to i8
func.func @unsigned_table(%table: tensor<256xui8>, %at: index) -> i8 {
  %0 = tensor.bitcast %table : tensor<256xui8> to tensor<256xi8>
  %1 = tensor.extract %0[%at] : tensor<256xi8>
  return %1 : i8
}
