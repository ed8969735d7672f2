// A team of threads for each tile of the result. They take turns along one reduction loop, each
// with a few neighbouring elements, and 'outline' combines their sums.
{% from "steps.mlir" import any, distribute, step_through %}
{% from "../cuda/schedules/tiling.mlir" import declare_tiling %}
{{ distribute(kernel, tile) }}
{{ step_through(kernel, steps) }}
// lanes: threads for a tile. across: how far apart they are. blocks: blocks for a tile.
%lanes = transform.param.constant {lanes = {{ lanes }}, across = {{ across }}, blocks = {{ blocks }},
    unroll = {{ unroll }}, combiner = "{{ kernel.combiner.name }}"} -> !transform.any_param
transform.annotate %steps#1 "scons_mlir.shared_by" = %lanes : {{ any }}, !transform.any_param
{{ declare_tiling(kernel, tile) }}
