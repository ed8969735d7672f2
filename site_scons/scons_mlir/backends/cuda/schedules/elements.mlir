// A thread for each tile of the result. LLVM merges the loads of a tile into wide ones.
{% from "steps.mlir" import distribute, step_through %}
{% from "../cuda/schedules/tiling.mlir" import declare_tiling %}
{{ distribute(kernel, tile) }}
{% if "reduce" in kernel.ops %}
// The whole tile takes each step of the reduction together, in the model's order.
{{ step_through(kernel, [1] * kernel.reductions | length) }}
{% endif %}
{{ declare_tiling(kernel, tile) }}
