// Replaces an attention whose schedule asks for blocks of keys by the code of its blocks.
// PASSES: backends.cuda.attention:LowerAttentions(Chip("sm_80"))

// CHECK-LABEL: func.func @attention
// CHECK-SAME: scons_mlir.whole_block = 128
// CHECK: scf.forall (%{{.*}}) in (1)
// CHECK: barrier
// CHECK: shfl.sync
// CHECK-NOT: linalg.
func.func @attention(%x: memref<16x4xf32>, %y: memref<16x4xf32>)
    attributes {scons_mlir.key_blocks = {queries = 16, keys = 8, blocks = 1}} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant -3.40282347E+38 : f32
  %in = bufferization.to_tensor %x restrict : memref<16x4xf32> to tensor<16x4xf32>
  %out = bufferization.to_tensor %y restrict writable : memref<16x4xf32> to tensor<16x4xf32>
  %all = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"], role = "finish"} outs(%out : tensor<16x4xf32>) {
  ^bb0(%_: f32):
    %row = linalg.index 0 : index
    %column = linalg.index 1 : index
    %last:3 = scf.for %key = %c0 to %c16 step %c1
        iter_args(%peak = %lowest, %total = %zero, %mixed = %zero) -> (f32, f32, f32) {
      %dot = scf.for %term = %c0 to %c4 step %c1 iter_args(%sum = %zero) -> f32 {
        %q = tensor.extract %in[%row, %term] : tensor<16x4xf32>
        %k = tensor.extract %in[%key, %term] : tensor<16x4xf32>
        %0 = arith.mulf %q, %k : f32
        %1 = arith.addf %0, %sum : f32
        scf.yield %1 : f32
      }
      %higher = arith.maximumf %peak, %dot : f32
      %0 = arith.subf %peak, %higher : f32
      %fading = math.exp %0 : f32
      %1 = arith.subf %dot, %higher : f32
      %power = math.exp %1 : f32
      %v = tensor.extract %in[%key, %column] : tensor<16x4xf32>
      %2 = arith.mulf %mixed, %fading : f32
      %3 = arith.mulf %power, %v : f32
      %4 = arith.addf %2, %3 : f32
      %5 = arith.mulf %total, %fading : f32
      %6 = arith.addf %5, %power : f32
      scf.yield %higher, %6, %4 : f32, f32, f32
    } {scons_mlir.attention}
    %share = arith.divf %last#2, %last#1 : f32
    linalg.yield %share : f32
  } -> tensor<16x4xf32>
  bufferization.materialize_in_destination %all in writable %y : (tensor<16x4xf32>, memref<16x4xf32>) -> ()
  return
}
