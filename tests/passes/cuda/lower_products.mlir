// Replaces a product whose schedule asks for tiles by the code of its blocks.
// PASSES: backends.cuda.products.lowering:LowerProducts(Chip("sm_80"))

// One warp copies both factors to shared memory, and multiplies them on tensor cores.
// CHECK-LABEL: func.func @halves
// CHECK-SAME: scons_mlir.whole_block = 32
// CHECK-NOT: linalg.
// CHECK: scf.forall
// CHECK: cp.async
// CHECK: barrier
// CHECK: mma.sync
// CHECK-NOT: linalg.
!factor = tensor<32x32xf16>
!sums = tensor<32x32xf32>
func.func @halves(%left: memref<32x32xf16> {scons_mlir.alignment = 16},
                  %right: memref<32x32xf16> {scons_mlir.alignment = 16},
                  %result: memref<32x32xf32> {scons_mlir.alignment = 16})
    attributes {scons_mlir.tiles = {tile = [32, 32], warps = [1, 1], stages = 2, blocks = 1}} {
  %a = bufferization.to_tensor %left restrict : memref<32x32xf16> to !factor
  %b = bufferization.to_tensor %right restrict : memref<32x32xf16> to !factor
  %c = bufferization.to_tensor %result restrict writable : memref<32x32xf32> to !sums
  %empty = tensor.empty() : !sums
  %0 = linalg.copy {role = "start"} ins(%c : !sums) outs(%empty : !sums) -> !sums
  %1 = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
                                        affine_map<(m, n, k) -> (k, n)>,
                                        affine_map<(m, n, k) -> (m, n)>],
                       iterator_types = ["parallel", "parallel", "reduction"], role = "reduce"}
      ins(%a, %b : !factor, !factor) outs(%0 : !sums) {
  ^bb0(%x: f16, %y: f16, %sum: f32):
    %wide_x = arith.extf %x : f16 to f32
    %wide_y = arith.extf %y : f16 to f32
    %product = arith.mulf %wide_x, %wide_y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !sums
  %2 = linalg.copy {role = "finish"} ins(%1 : !sums) outs(%c : !sums) -> !sums
  bufferization.materialize_in_destination %2 in writable %result : (!sums, memref<32x32xf32>) -> ()
  return
}

// CHECK-LABEL: func.func @not_asked
// CHECK-NEXT: linalg.copy
func.func @not_asked(%x: memref<8xf32>, %y: memref<8xf32>) {
  linalg.copy {role = "finish"} ins(%x : memref<8xf32>) outs(%y : memref<8xf32>)
  return
}

// -----

// ERROR: no_product: scons_mlir.tiles is for a matrix product or a convolution
func.func @no_product(%x: memref<8xf32>, %y: memref<8xf32>)
    attributes {scons_mlir.tiles = {tile = [32, 32], warps = [1, 1], stages = 2, blocks = 1}} {
  linalg.copy {role = "finish"} ins(%x : memref<8xf32>) outs(%y : memref<8xf32>)
  return
}
