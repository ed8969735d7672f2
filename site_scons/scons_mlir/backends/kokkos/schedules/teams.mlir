// A team for each element of the result, whose threads share the terms. If there is only one
// element, the whole device shares them.
{% from "steps.mlir" import any, distribute, find %}
{{ distribute(kernel, [1] * kernel.parallel | length) }}
%reduction = {{ find("reduce") }}
transform.annotate %reduction "scons_mlir.shared" : {{ any }}
