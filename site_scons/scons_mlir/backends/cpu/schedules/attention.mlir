{% from "steps.mlir" import in_blocks %}
{{ in_blocks(lanes, vectors, copies, keys) }}
// Under a causal mask some tiles have far more work than others.
transform.annotate %kernel "scons_mlir.on_demand" : !transform.any_op
