{# Steps that schedules share. #}
{% set any = "!transform.any_op" %}

{# A handle to the kernel's op with this role: "start", "reduce" or "finish". #}
{% macro find(role) %}
transform.structured.match attributes {role = "{{ role }}"} in %kernel : ({{ any }}) -> {{ any }}
{% endmacro %}

{# Makes the scf.forall whose iterations the device shares out. Each computes one tile of the
   result from start to finish, so its accumulator is as small as the tile. 0 leaves a loop whole. #}
{% macro distribute(kernel, tile) %}
{% if tile | select | list %}
%whole = {{ find("finish") }}
%tile, %grid = transform.structured.tile_using_forall %whole tile_sizes {{ tile }}
    : ({{ any }}) -> ({{ any }}, {{ any }})
{% for role in ("reduce", "start") if role in kernel.ops %}
%whole_{{ role }} = {{ find(role) }}
%fused_{{ role }}:2 = transform.structured.fuse_into_containing_op %whole_{{ role }} into %grid
    : ({{ any }}, {{ any }}) -> ({{ any }}, {{ any }})
{% endfor %}
transform.apply_patterns to %kernel {
  transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims
  transform.apply_patterns.tensor.fold_tensor_empty
} : {{ any }}
{% endif %}
{% endmacro %}

{# Loops over the reduction in these steps, outside the tile's own loops. Defines %steps#1, …. #}
{% macro step_through(kernel, steps) %}
{% set loops = steps | select | list | length %}
%reduction = {{ find("reduce") }}
%steps:{{ loops + 1 }} = transform.structured.tile_using_for %reduction
    tile_sizes {{ [0] * kernel.parallel | length + steps }}
    : ({{ any }}) -> ({{ ([any] * (loops + 1)) | join(", ") }})
{% endmacro %}

{# For the CPU: has the stage 'vectorize' compute each tile in smaller ones that fit registers. #}
{% macro in_registers(loop, lanes, vectors=1, groups=[], copies=[], ahead=0, fetch_next=false, bf16_dots=false,
                      to_l1=false, integer_dots=false, vnni=false) %}
// Registers hold `vectors` of `lanes` elements along `loop`, times `copies` along each group of
// parallel loops. The largest input is fetched `ahead` bytes early, or one tile early.
%registers = transform.param.constant {loop = {{ loop }}, lanes = {{ lanes }}, vectors = {{ vectors }},
    groups = {{ groups }}, copies = {{ copies }}, ahead = {{ ahead }}, fetch_next = {{ fetch_next | lower }}{{ ", bf16_dots = true" if bf16_dots }}{{ ", to_l1 = true" if to_l1 }}{{ ", integer_dots = true" if integer_dots }}{{ ", vnni = true" if vnni }}}
    -> !transform.any_param
transform.annotate %kernel "scons_mlir.registers" = %registers : {{ any }}, !transform.any_param
{% endmacro %}

{# For the CPU: has the stage 'vectorize' compute an attention, which must not have been tiled. #}
{% macro in_blocks(lanes, vectors, copies, keys) %}
// A thread takes `vectors` of `lanes` queries, and `keys` keys at a time. A register tile has those
// vectors for `copies` keys, or for as many elements of a value.
%blocks = transform.param.constant {lanes = {{ lanes }}, vectors = {{ vectors }}, copies = {{ copies }}, keys = {{ keys }}}
    -> !transform.any_param
transform.annotate %kernel "scons_mlir.blocks" = %blocks : {{ any }}, !transform.any_param
{% endmacro %}
