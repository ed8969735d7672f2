{% from "steps.mlir" import distribute, in_registers %}
// Threads take tiles of the result that are small enough for the cache. 0 leaves a loop whole.
{{ distribute(kernel, tile) }}
{{ in_registers(loop, lanes, vectors, groups, copies, ahead, fetch_next, bf16_dots, to_l1, integer_dots, vnni) }}
{% if on_demand %}
// Threads take tiles as they become free, not in equal parts.
transform.annotate %kernel "scons_mlir.on_demand" : !transform.any_op
{% endif %}
