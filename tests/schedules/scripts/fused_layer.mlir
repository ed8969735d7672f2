// The layer's last op is tiled, and the product and its fill are fused into each tile.
// CHECK: scf.forall (%{{.*}}, %{{.*}}) in
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(
      %root: !transform.any_op,
      %product: !transform.op<"linalg.matmul">,
      %last: !transform.op<"linalg.generic">) {
    %tile, %tiles = transform.structured.tile_using_forall %last tile_sizes [8, 32]
        : (!transform.op<"linalg.generic">) -> (!op, !op)
    %fused, %tiles_1 = transform.structured.fuse_into_containing_op %product into %tiles
        : (!transform.op<"linalg.matmul">, !op) -> (!op, !op)
    %fill = transform.structured.match ops{["linalg.fill"]} in %root : (!op) -> !op
    %filled, %tiles_2 = transform.structured.fuse_into_containing_op %fill into %tiles_1
        : (!op, !op) -> (!op, !op)
    %small, %smaller = transform.structured.tile_using_forall %fused tile_sizes [4, 4]
        : (!op) -> (!op, !op)
    transform.structured.vectorize %small vector_sizes [4, 4, 32] : !op
    transform.yield
  }
}
