// Divides by 1 where an integer division would trap.
// PASSES: passes.divisions:defuse_divisions

// CHECK: %[[ZERO:.*]] = arith.cmpi eq, %arg1, %c0_i8
// CHECK: arith.cmpi eq, %arg0, %c-128_i8
// CHECK: %[[SAFE:.*]] = arith.select %{{.*}}, %c1_i8, %arg1
// CHECK-NEXT: arith.divsi %arg0, %[[SAFE]]
// CHECK-NEXT: arith.remsi %arg0, %c3_i8
func.func @f(%a: i8, %b: i8) -> (i8, i8) {
  %three = arith.constant 3 : i8
  %0 = arith.divsi %a, %b : i8
  %1 = arith.remsi %a, %three : i8
  return %0, %1 : i8, i8
}
