// Selects the two parts of a complex number separately, as SPIR-V has no such type.
// PASSES: backends.spirv.gaps:split_complex_selects

// CHECK-LABEL: @choose
// CHECK-DAG: %[[RE_X:.*]] = complex.re %arg1
// CHECK-DAG: %[[IM_X:.*]] = complex.im %arg1
// CHECK-DAG: %[[RE_Y:.*]] = complex.re %arg2
// CHECK-DAG: %[[IM_Y:.*]] = complex.im %arg2
// CHECK: %[[RE:.*]] = arith.select %arg0, %[[RE_X]], %[[RE_Y]] : f32
// CHECK: %[[IM:.*]] = arith.select %arg0, %[[IM_X]], %[[IM_Y]] : f32
// CHECK: %[[CHOSEN:.*]] = complex.create %[[RE]], %[[IM]]
// CHECK-NEXT: %[[REAL:.*]] = arith.select %arg0, %arg3, %arg3 : f32
// CHECK-NEXT: return %[[CHOSEN]], %[[REAL]]
gpu.module @kernels {
  func.func @choose(%first: i1, %x: complex<f32>, %y: complex<f32>, %real: f32)
      -> (complex<f32>, f32) {
    %0 = arith.select %first, %x, %y : complex<f32>
    %1 = arith.select %first, %real, %real : f32
    return %0, %1 : complex<f32>, f32
  }
}
