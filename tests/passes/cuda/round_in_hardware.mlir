// Keeps arith-expand from spelling out a rounding to bf16, which a GPU has an instruction for.
// PASSES: backends.cuda.narrowing:round_in_hardware

// CHECK-LABEL: func.func @on_device
// CHECK: llvm.fptrunc %{{.*}} : vector<2xf32> to vector<2xbf16>
// CHECK: arith.truncf %{{.*}} toward_zero
// CHECK: arith.truncf %{{.*}} : vector<2x2xf32>
gpu.module @kernels {
  func.func @on_device(%x: f32, %pair: vector<2xf32>, %square: vector<2x2xf32>)
      -> (vector<2xbf16>, bf16, vector<2x2xbf16>) {
    %0 = arith.truncf %pair : vector<2xf32> to vector<2xbf16>
    %1 = arith.truncf %x toward_zero : f32 to bf16
    %2 = arith.truncf %square : vector<2x2xf32> to vector<2x2xbf16>
    return %0, %1, %2 : vector<2xbf16>, bf16, vector<2x2xbf16>
  }
}

// CHECK-LABEL: func.func @on_host
// CHECK-NEXT: arith.truncf
func.func @on_host(%x: f32) -> bf16 {
  %0 = arith.truncf %x : f32 to bf16
  return %0 : bf16
}
