// Refuses the calls that inlining has left, as every later call is taken to be a kernel's.
// PASSES: inline; symbol-dce; passes.normalize:refuse_calls

// CHECK-LABEL: @inlined
// CHECK-NEXT: arith.addf %arg0, %arg0
func.func @inlined(%x: f32) -> f32 {
  %0 = call @twice(%x) : (f32) -> f32
  return %0 : f32
}
func.func private @twice(%x: f32) -> f32 {
  %0 = arith.addf %x, %x : f32
  return %0 : f32
}

// -----

// ERROR: the call to @elsewhere cannot be inlined
func.func @without_body(%x: f32) -> f32 {
  %0 = call @elsewhere(%x) : (f32) -> f32
  return %0 : f32
}
func.func private @elsewhere(f32) -> f32
