// Lowers what a user's script may leave in a kernel, and the built-in schedules never do.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
    %kernels = transform.structured.match ops{["func.func"]} attributes {scons_mlir.scripted}
        in %module : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %kernels {
      transform.apply_patterns.vector.lower_masked_transfers
      transform.apply_patterns.vector.transfer_permutation_patterns
      transform.apply_patterns.vector.lower_multi_reduction lowering_strategy = "innerparallel"
      transform.apply_patterns.vector.lower_contraction lowering_strategy = "outerproduct"
    } : !transform.any_op
    transform.apply_patterns to %kernels {
      transform.apply_patterns.vector.lower_masked_transfers
      transform.apply_patterns.vector.transfer_to_scf full_unroll = true
      transform.apply_patterns.vector.lower_outerproduct
      transform.apply_patterns.vector.lower_gather
    } : !transform.any_op
    transform.apply_patterns to %kernels {
      transform.apply_patterns.vector.lower_transfer max_transfer_rank = 1
      transform.apply_patterns.vector.lower_transpose
      transform.apply_patterns.vector.lower_shape_cast
      transform.apply_patterns.vector.lower_broadcast
      transform.apply_patterns.vector.lower_masks
      transform.apply_patterns.vector.materialize_masks
    } : !transform.any_op
    // An op outside the script's loops can then still be shared out.
    %lowered = transform.apply_registered_pass "convert-linalg-to-parallel-loops" to %kernels
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
