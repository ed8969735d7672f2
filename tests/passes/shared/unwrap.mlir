// Removes the modules around a file's functions, and the file's own transform script.
// PASSES: frontends.mlir.wrapping:unwrap

// CHECK-NOT: transform.
// CHECK: module @inner {
// CHECK-NEXT: func.func @entry
// CHECK-NOT: transform.
module @outer attributes {transform.with_named_sequence} {
  module @inner {
    func.func @entry() { return }
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    transform.yield
  }
}

// -----

// The functions are at the top already.
// CHECK: func.func @entry
// CHECK: module @other
func.func @entry() { return }
module @other {
  func.func @helper() { return }
}

// -----

// ERROR: the file has its functions in several modules
module @first {
  func.func @a() { return }
}
module @second {
  func.func @b() { return }
}
