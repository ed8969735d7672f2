// One piece of work for each tile of the result, with plain loops inside.
{% from "steps.mlir" import distribute %}
{{ distribute(kernel, tile) }}
