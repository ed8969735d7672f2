// Blocks, warps and lanes, each numbered along one line. No tile divides its loop.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %of_block, %blocks = transform.structured.tile_using_forall %product tile_sizes [24, 40]
        (mapping = [#gpu.block<linear_dim_1>, #gpu.block<linear_dim_0>]) : (!op) -> (!op, !op)
    %of_warp, %warps = transform.structured.tile_using_forall %of_block tile_sizes [10, 0]
        (mapping = [#gpu.warp<linear_dim_0>]) : (!op) -> (!op, !op)
    %of_lane, %lanes = transform.structured.tile_using_forall %of_warp tile_sizes [3, 5]
        (mapping = [#gpu.lane<linear_dim_1>, #gpu.lane<linear_dim_0>]) : (!op) -> (!op, !op)
    transform.yield
  }
}
