// Computes gpu.global_id from the block and the thread, as upstream's lowering aborts on it.
// PASSES: backends.reference.launches:expand_global_ids

// CHECK-LABEL: @row
// CHECK-NEXT: %[[BLOCK:.*]] = gpu.block_id y
// CHECK-NEXT: %[[SIZE:.*]] = gpu.block_dim y
// CHECK-NEXT: %[[THREAD:.*]] = gpu.thread_id y
// CHECK-NEXT: %[[FIRST:.*]] = arith.muli %[[BLOCK]], %[[SIZE]]
// CHECK-NEXT: %[[ROW:.*]] = arith.addi %[[FIRST]], %[[THREAD]]
// CHECK-NEXT: gpu.return %[[ROW]]
gpu.module @kernels {
  gpu.func @row() -> index {
    %0 = gpu.global_id y
    gpu.return %0 : index
  }
}
