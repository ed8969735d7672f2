// Threads that fill, multiply and finish take different parts of one temporary, in a gpu.launch.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %last = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    %fill = transform.structured.match ops{["linalg.fill"]} in %root : (!op) -> !op
    %of_block, %blocks = transform.structured.tile_using_forall %last tile_sizes [16, 16]
        (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %fused:2 = transform.structured.fuse_into_containing_op %product into %blocks
        : (!op, !op) -> (!op, !op)
    %filled:2 = transform.structured.fuse_into_containing_op %fill into %fused#1
        : (!op, !op) -> (!op, !op)
    %rows:2 = transform.structured.tile_using_forall %of_block num_threads [4, 8]
        (mapping = [#gpu.thread<y>, #gpu.thread<x>]) : (!op) -> (!op, !op)
    %columns:2 = transform.structured.tile_using_forall %fused#0 num_threads [7, 3]
        (mapping = [#gpu.thread<y>, #gpu.thread<x>]) : (!op) -> (!op, !op)
    %buffers = transform.bufferization.one_shot_bufferize %root : (!op) -> !op
    %function = transform.structured.match ops{["func.func"]} in %buffers : (!op) -> !op
    %launch = transform.gpu.map_forall_to_blocks %function generate_gpu_launch : (!op) -> !op
    %mapped = transform.gpu.map_nested_forall_to_threads %launch block_dims = [8, 8, 1]
        : (!op) -> !op
    transform.yield
  }
}
