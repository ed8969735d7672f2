// An inner module that defines what the model declares is merged into it.
// PASSES: backends.reference.modules:merge_inner_modules

// CHECK: func.func @entry
// CHECK-NOT: module @kernels
// CHECK: func.func private @twice(%arg0: f32)
// CHECK-NEXT: arith.addf
func.func @entry(%x: f32) -> f32 {
  %y = call @twice(%x) : (f32) -> f32
  return %y : f32
}
func.func private @twice(f32) -> f32
module @kernels {
  func.func @twice(%x: f32) -> f32 {
    %y = arith.addf %x, %x : f32
    return %y : f32
  }
}
