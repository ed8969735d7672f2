// Each thread sums a small tile of the result, which a compiler can keep in registers.
{% from "steps.mlir" import distribute, step_through %}
{{ distribute(kernel, tile) }}
{{ step_through(kernel, [1] * kernel.reductions | length) }}
