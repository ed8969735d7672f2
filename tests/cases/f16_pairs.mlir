// LLVM 21 stores the bits of an f32 where two f16 belong, on every chip.
func.func @f(%a: tensor<?x10xf32>) -> tensor<?x10xf16> {
  %r = arith.truncf %a : tensor<?x10xf32> to tensor<?x10xf16>
  return %r : tensor<?x10xf16>
}
