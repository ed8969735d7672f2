// One warp copies each slice of the factors to shared memory, and multiplies from there.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %of_block, %blocks = transform.structured.tile_using_forall %product tile_sizes [16, 8]
        (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %step, %loop = transform.structured.tile_using_for %of_block tile_sizes [0, 0, 16]
        : (!op) -> (!op, !op)
    %buffers = transform.bufferization.one_shot_bufferize %root : (!op) -> !op
    %on_buffers = transform.structured.match ops{["linalg.matmul"]} in %buffers : (!op) -> !op
    %promoted = transform.structured.promote %on_buffers {operands_to_promote = [0, 1],
        use_full_tiles_by_default, memory_space = #gpu.address_space<workgroup>} : (!op) -> !op
    %function = transform.structured.match ops{["func.func"]} in %buffers : (!op) -> !op
    transform.apply_patterns to %function {
      transform.apply_patterns.canonicalization
    } : !op
    %fixed = transform.structured.match ops{["linalg.matmul"]} in %function : (!op) -> !op
    transform.nvgpu.rewrite_matmul_as_mma_sync %fixed : (!op) -> ()
    %steps = transform.structured.match ops{["scf.for"]} in %buffers : (!op) -> !op
    transform.apply_licm to %steps : !op
    transform.yield
  }
}
