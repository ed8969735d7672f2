// PASSES: passes.float_classes:expand_float_classes

// CHECK-LABEL: @is_infinite
// CHECK: %[[SIZE:.*]] = math.absf %arg0
// CHECK: %[[INFINITY:.*]] = arith.constant 0x7F800000
// CHECK: %[[RESULT:.*]] = arith.cmpf oge, %[[SIZE]], %[[INFINITY]]
// CHECK: return %[[RESULT]]
func.func @is_infinite(%x: f32) -> i1 {
  %0 = math.isinf %x : f32
  return %0 : i1
}
