// A block for each tile of the result, which reads both factors through shared memory. The stage
// 'schedule' writes its code, with tensor cores where the types and the chip allow.
// tile: a block's rows and columns. warps: how its warps divide them.
// stages: the steps along K that are in shared memory at a time. blocks: blocks for a tile.
%tiles = transform.param.constant {tile = {{ tile }}, warps = {{ warps }}, stages = {{ stages }},
    blocks = {{ blocks }}} -> !transform.any_param
transform.annotate %kernel "scons_mlir.tiles" = %tiles : !transform.any_op, !transform.any_param
