// Removes the script that has been applied, and records which kernels fell back to 'plain'.
// PASSES: backends.scheduling:_drop_script

// CHECK: @scheduled() attributes {scons_mlir.schedule = "rows"}
// CHECK: @failed() attributes {scons_mlir.schedule = "plain"}
// CHECK-NOT: transform.
func.func @scheduled() attributes {scons_mlir.schedule = "rows", scons_mlir.parameters = "{}"} {
  return
}
func.func @failed() attributes {scons_mlir.schedule = "rows", scons_mlir.fell_back} {
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    transform.yield
  }
}
