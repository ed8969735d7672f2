// Keeps only the kernels, sorted by name, so that a change to the program rebuilds none.
// PASSES: passes.split:keep_kernels

// CHECK: module {
// CHECK-NEXT: func.func @a()
// CHECK: func.func @b()
// CHECK-NOT: @entry
module @kernels {
  func.func @b() { return }
  func.func @a() { return }
}
func.func @entry() { return }

// -----

// ERROR: the input has no `module @kernels`
func.func @entry() { return }
