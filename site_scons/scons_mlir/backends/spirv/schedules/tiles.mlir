// An invocation for each small tile of the result. Its elements share what each step loads.
{% from "steps.mlir" import distribute, step_through %}
{{ distribute(kernel, tile) }}
{{ step_through(kernel, [1] * kernel.reductions | length) }}
