// Keeps a tile of the result in registers while the reduction runs. LLVM unrolls the tile's loops,
// then vectorises along the reduction or along the tile's rows, whichever is contiguous.
{% from "steps.mlir" import distribute, step_through %}
{{ distribute(kernel, tile) }}
{{ step_through(kernel, [1] * kernel.reductions | length) }}
