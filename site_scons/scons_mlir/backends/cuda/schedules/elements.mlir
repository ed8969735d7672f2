// A thread for each tile of the result. LLVM merges the loads of a tile into wide ones.
{% from "steps.mlir" import distribute %}
{% from "../cuda/schedules/tiling.mlir" import declare_tiling %}
{{ distribute(kernel, tile) }}
{{ declare_tiling(kernel, tile) }}
