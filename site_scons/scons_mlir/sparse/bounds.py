"""Keeps the innermost loops inside their arrays, whatever the matrix's indices hold.

'prepare' would clamp every lookup from both sides, which costs as much as the loop's own work.
"""

from scons_mlir.ir import Builder, Op, Shaped, Value

#: On a tensor.extract that needs no clamping.
IN_BOUNDS = "scons_mlir.in_bounds"


def bound_inner_loops(host: Builder, nest: Op, output: Value) -> None:
    for block in [block for op in nest.walk() for block in op.blocks()]:
        build = Builder()
        for op in block.ops:
            if op.name == "scf.for" and _walks_entries(op):
                _bound(host, build, op, output)
            build.add(op)
        block.ops = build.ops


def _walks_entries(loop: Op) -> bool:
    is_innermost = not any(op.regions for op in loop.body.ops)
    return is_innermost and not loop.operands[0].made_by("arith.constant")


def _bound(host: Builder, before: Builder, loop: Op, output: Value) -> None:
    """It ends where the arrays that it walks do. Unsigned, a negative index is a large one."""
    (position, *_), (start, end, *_) = loop.body.arguments, loop.operands
    build, shortest = Builder(), host.constant(-1)
    for op in loop.body.ops:
        if op.name == "tensor.extract" and (table := op.operands[0]) is not output:
            sizes = list(map(host.index, host.sizes(table)))
            if Shaped.of(table.type).rank == 1 and op.operands[1] is position:
                shortest = host.binary("minui", shortest, sizes[0])
            else:
                lasts = (host.binary("maxsi", host.binary("subi", n, 1), 0) for n in sizes)
                pairs = zip(op.operands[1:], lasts, strict=True)
                op.operands[1:] = [build.binary("minui", *pair) for pair in pairs]
            op.attributes[IN_BOUNDS] = None
        build.add(op)
    loop.body.ops = build.ops
    end = before.binary("minui", end, shortest)
    loop.operands[:2] = before.binary("minui", start, end), end
