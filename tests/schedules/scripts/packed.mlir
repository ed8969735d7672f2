// The operands are packed into tiles, and one loop over them becomes a function.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %packed = transform.structured.pack %product packed_sizes = [8, 8, 4] : (!op) -> !op
    %rows, %loop = transform.structured.tile_using_for %packed tile_sizes [3] : (!op) -> (!op, !op)
    %function, %call = transform.loop.outline %loop {func_name = "rows"} : (!op) -> (!op, !op)
    transform.yield
  }
}
