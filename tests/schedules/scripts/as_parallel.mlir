// The mapped loops become scf.parallel. The file is laid out as one of upstream's tests.
func.func @unused() {
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %of_block, %blocks = transform.structured.tile_using_forall %product tile_sizes [16, 32]
        (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %of_thread, %threads = transform.structured.tile_using_forall %of_block num_threads [4, 8]
        (mapping = [#gpu.thread<y>, #gpu.thread<x>]) : (!op) -> (!op, !op)
    %buffers = transform.bufferization.one_shot_bufferize %root : (!op) -> !op
    %parallel = transform.apply_registered_pass "scf-forall-to-parallel" to %buffers : (!op) -> !op
    transform.yield
  }
}
