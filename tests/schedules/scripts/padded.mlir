// Tiles that divide no size are padded, and then computed on vectors of one shape.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @tile(%product: !op {transform.consumed}) -> !op {
    %tile, %tiles = transform.structured.tile_using_forall %product tile_sizes [3, 5]
        : (!op) -> (!op, !op)
    %step, %loop = transform.structured.tile_using_for %tile tile_sizes [0, 0, 3]
        : (!op) -> (!op, !op)
    transform.yield %step : !op
  }
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %step = transform.include @tile failures(propagate) (%product) : (!op) -> !op
    %padded, %pads, %copy = transform.structured.pad %step
        {padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32], padding_dimensions = [0, 1, 2]}
        : (!op) -> (!op, !op, !op)
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %vectors = transform.structured.vectorize_children_and_apply_patterns %function
        {vectorize_padding} : (!op) -> !op
    transform.yield
  }
}
