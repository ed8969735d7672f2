// A block copies a slice of each factor to shared memory, and its threads multiply from there.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %of_block, %blocks = transform.structured.tile_using_forall %product tile_sizes [32, 16]
        (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %step, %loop = transform.structured.tile_using_for %of_block tile_sizes [0, 0, 8]
        : (!op) -> (!op, !op)
    %buffers = transform.bufferization.one_shot_bufferize layout{IdentityLayoutMap} %root
        {bufferize_function_boundaries = true} : (!op) -> !op
    %on_buffers = transform.structured.match ops{["linalg.matmul"]} in %buffers : (!op) -> !op
    %promoted = transform.structured.promote %on_buffers
        {operands_to_promote = [0, 1], memory_space = #gpu.address_space<workgroup>} : (!op) -> !op
    %of_thread, %threads = transform.structured.tile_using_forall %promoted num_threads [8, 16]
        (mapping = [#gpu.thread<y>, #gpu.thread<x>]) : (!op) -> (!op, !op)
    transform.yield
  }
}
