// Each thread sums a small tile of the result, which a compiler can keep in registers.
{% from "steps.mlir" import any, distribute, step_through %}
{{ distribute(kernel, tile) }}
{{ step_through(kernel, [1] * kernel.reductions | length) }}
transform.annotate %kernel "scons_mlir.simd" : {{ any }}
