// Four parts of each sum are computed in parallel, and then added.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %fill, %part, %sum, %parts = transform.structured.tile_reduction_using_forall %product
        by num_threads = [0, 0, 4] tile_sizes = [] : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}
