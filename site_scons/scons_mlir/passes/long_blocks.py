"""Divides a block that has many branches and loops, such as the checks of a large model.

For each of them, convert-scf-to-cf moves all the rest of its block.
"""

import itertools

from scons_mlir.ir import Block, Module, Op, Value
from scons_mlir.ir.rewriting import host_blocks

_MOST_REGIONS = 64


def divide_long_blocks(module: Module) -> None:
    for block in list(host_blocks(module.root)):
        cuts = [number for number, op in enumerate(block.ops) if op.regions][::_MOST_REGIONS][1:]
        if not cuts or block.ops[-1].successors:
            continue
        *ops, end = block.ops
        parts = [Block([], ops[a:b]) for a, b in itertools.pairwise([0, *cuts, len(ops)])]
        for part, following in itertools.pairwise(parts):
            part.ops.append(Op("cf.br", successors=[following]))
        parts[-1].ops.append(Op("scf.yield", end.operands))
        results = [Value(value.type) for value in end.operands]
        block.ops = [Op("scf.execute_region", [], results, regions=[parts]), end]
        end.operands = list(results)
