{# Without this, a kernel that exchanges rows with others gets a launch of its own. #}
{% macro declare_tiling(kernel, tile) %}
{% if "scons_mlir.member" in kernel.function.attributes %}
// Tells 'outline' which rows each tile covers, so that this kernel can share its launch.
%tiling = transform.param.constant {sizes = "{% for n in kernel.parallel %} {{ kernel.sizes[n] or -1 }}{% endfor %}", tile = "{{ tile | join(" ") }}"}
    -> !transform.any_param
transform.annotate %kernel "scons_mlir.tiling" = %tiling : !transform.any_op, !transform.any_param
{% endif %}
{% endmacro %}
