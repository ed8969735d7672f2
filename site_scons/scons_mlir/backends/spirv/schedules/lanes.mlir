// Several invocations for each element of the result. They take turns along one reduction loop,
// and 'outline' combines their parts in workgroup memory.
{% from "steps.mlir" import any, distribute, step_through %}
{{ distribute(kernel, [1] * kernel.parallel | length) }}
{{ step_through(kernel, steps) }}
%lanes = transform.param.constant {lanes = {{ lanes }}, combiner = "{{ kernel.combiner.name }}"}
    -> !transform.any_param
transform.annotate %steps#1 "scons_mlir.shared_by" = %lanes : {{ any }}, !transform.any_param
