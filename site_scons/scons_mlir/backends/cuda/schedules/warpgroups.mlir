// As tiles.mlir, but every four warps multiply together with wgmma, which only sm_90a has.
// A warp takes 16 whole rows of the tile, and a step along K is twice as deep.
%tiles = transform.param.constant {tile = {{ tile }}, warps = {{ warps }}, stages = {{ stages }},
    blocks = {{ blocks }}, warpgroups = true} -> !transform.any_param
transform.annotate %kernel "scons_mlir.tiles" = %tiles : !transform.any_op, !transform.any_param
