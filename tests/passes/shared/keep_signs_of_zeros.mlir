// Uses LLVM's maximum and minimum, which tell -0 from +0.
// PASSES: passes.float_math:keep_signs_of_zeros

// CHECK-LABEL: @device
// CHECK-NEXT: llvm.intr.maximum(%arg0, %arg1)
// CHECK-NEXT: llvm.intr.minimum(%arg0, %arg1)
// CHECK-NEXT: arith.maximumf %arg2, %arg2
gpu.module @kernels {
  gpu.func @device(%x: f32, %y: f32, %two_axes: vector<2x2xf32>) {
    %0 = arith.maximumf %x, %y : f32
    %1 = arith.minimumf %x, %y : f32
    %2 = arith.maximumf %two_axes, %two_axes : vector<2x2xf32>
    gpu.return
  }
}
