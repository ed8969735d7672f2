// A group of threads for each tile of the result. They take turns along one reduction loop, each
// with a few neighbouring elements, and 'outline' combines their sums with shuffles.
{% from "steps.mlir" import any, distribute, step_through %}
{{ distribute(kernel, tile) }}
{{ step_through(kernel, steps) }}
%lanes = transform.param.constant {lanes = {{ lanes }}, combiner = "{{ kernel.combiner.name }}"}
    -> !transform.any_param
transform.annotate %steps#1 "scons_mlir.shared_by" = %lanes : {{ any }}, !transform.any_param
