// Gives each integer that a kernel prints the width that its conversion reads.
// PASSES: backends.cuda.printing:promote_printed_integers

// CHECK-LABEL: @narrow
// CHECK-NEXT: %[[SIGNED:.*]] = arith.extsi %arg0 : i8 to i32
// CHECK-NEXT: %[[UNSIGNED:.*]] = arith.extui %arg0 : i8 to i32
// CHECK-NEXT: %[[LONG:.*]] = arith.extsi %arg0 : i8 to i64
// CHECK-NEXT: gpu.printf "%d%% %u %lld", %[[SIGNED]], %[[UNSIGNED]], %[[LONG]]
func.func @narrow(%x: i8) {
  gpu.printf "%d%% %u %lld", %x, %x, %x : i8, i8, i8
  return
}

// CHECK-LABEL: @right_already
// CHECK-NEXT: gpu.printf "%*f", %arg0, %arg1
func.func @right_already(%width: i32, %x: f32) {
  gpu.printf "%*f", %width, %x : i32, f32
  return
}
