// Each of a block's four warps computes 16 x 8 results on the tensor cores, 16 terms at a time.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %of_block, %blocks = transform.structured.tile_using_forall %product tile_sizes [32, 16]
        (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %of_warp, %warps = transform.structured.tile_using_forall %of_block tile_sizes [16, 8]
        (mapping = [#gpu.warp<y>, #gpu.warp<x>]) : (!op) -> (!op, !op)
    %step, %loop = transform.structured.tile_using_for %of_warp tile_sizes [0, 0, 16]
        : (!op) -> (!op, !op)
    %buffers = transform.bufferization.one_shot_bufferize layout{IdentityLayoutMap} %root
        {bufferize_function_boundaries = true} : (!op) -> !op
    %on_buffers = transform.structured.match ops{["linalg.matmul"]} in %buffers : (!op) -> !op
    transform.nvgpu.rewrite_matmul_as_mma_sync %on_buffers : (!op) -> ()
    transform.yield
  }
}
