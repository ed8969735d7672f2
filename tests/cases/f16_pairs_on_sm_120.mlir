// For sm_120, LLVM 21 stores the bits of an f32 where two f16 belong.
func.func @w3f16(%a: tensor<64x10xf16>, %b: tensor<10xf16>) -> tensor<64x10xf16> {
  %e = tensor.empty() : tensor<64x10xf16>
  %r = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%a, %b : tensor<64x10xf16>, tensor<10xf16>) outs(%e : tensor<64x10xf16>) {
  ^bb0(%x: f16, %y: f16, %o: f16):
    %p = arith.extf %x : f16 to f32
    %q = arith.extf %y : f16 to f32
    %s = arith.mulf %p, %q : f32
    %t = arith.addf %s, %p : f32
    %z = arith.truncf %t : f32 to f16
    linalg.yield %z : f16
  } -> tensor<64x10xf16>
  return %r : tensor<64x10xf16>
}
