// Refuses the loops that walk a sparse matrix, for a back end that cannot run them.
// PASSES: sparse.encoding:refuse_sparse_kernels

// CHECK-LABEL: @dense
// CHECK-NEXT: scf.for
func.func @dense(%n: index) {
  scf.for %i = %n to %n step %n {
  }
  return
}

// -----

// ERROR: this target takes no sparse inputs
func.func @sparse(%n: index) {
  scf.for %i = %n to %n step %n {
  } {scons_mlir.sparse}
  return
}
