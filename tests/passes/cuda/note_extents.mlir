// Notes on each kernel the element width, sizes and strides of its buffers, for the emulator.
// PASSES: backends.cuda.extents:note_extents

gpu.module @kernels {
  // A scalar has none.
  // CHECK: @fixed({{.*}}scons_mlir.extents = [array<i64: 4, 2, 3, 3, 1>, array<i64>]
  gpu.func @fixed(%y: memref<2x3xf32>, %x: f32) kernel {
    gpu.return
  }

  // -2 stands for the value of parameter 1.
  // CHECK: @open_size({{.*}}scons_mlir.extents = [array<i64: 2, -2, 1>, array<i64>]
  gpu.func @open_size(%base: memref<f16>, %n: index) kernel {
    %0 = memref.reinterpret_cast %base to offset: [0], sizes: [%n], strides: [1]
        : memref<f16> to memref<?xf16>
    gpu.return
  }

  // CHECK: @no_kernel(%arg0: memref<4xf32>) {
  gpu.func @no_kernel(%y: memref<4xf32>) {
    gpu.return
  }
}
