// Folds reshapes that only add or drop axes of 1 into the slices next to them, so that an op can
// write straight into the slice that it fills.
!any = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !any {transform.readonly}) {
    %functions = transform.structured.match ops{["func.func"]} in %module : (!any) -> !any
    transform.apply_patterns to %functions {
      transform.apply_patterns.tensor.reassociative_reshape_folding
    } : !any
    transform.yield
  }
}
