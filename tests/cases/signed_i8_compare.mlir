// LLVM 21 extends both sides with zeros, so that on a GPU -1 < 1 is false.
func.func @f(%a: tensor<1024xi8>, %b: tensor<1024xi8>) -> tensor<1024xi1> {
  %r = arith.cmpi slt, %a, %b : tensor<1024xi8>
  return %r : tensor<1024xi1>
}
