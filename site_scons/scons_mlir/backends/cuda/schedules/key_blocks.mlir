// A block for each tile of `queries`, which takes `keys` keys at a time through shared memory. The
// stage 'schedule' writes its code. blocks: the most blocks that share a tile's keys.
%blocks = transform.param.constant {queries = {{ queries }}, keys = {{ keys }},
    blocks = {{ blocks }}} -> !transform.any_param
transform.annotate %kernel "scons_mlir.key_blocks" = %blocks : !transform.any_op, !transform.any_param
