"""Keeps the innermost loops inside their arrays, whatever the matrix's indices hold.

'prepare' would clamp every lookup from both sides, which costs as much as the loop's own work.
"""

from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.rewriting import rewrite_ops

#: On a tensor.extract that needs no clamping.
IN_BOUNDS = "scons_mlir.in_bounds"
#: On a tensor.extract whose index is good if the matrix is, so that it needs no check of its own.
VALIDATED = "scons_mlir.validated"


def bound_inner_loops(host: Builder, nest: Op, output: Value) -> None:
    def bound(build: Builder, loop: Op) -> None:
        if _walks_entries(loop):
            _bound(host, build, loop, output)

    rewrite_ops(nest, bound, "scf.for")


def _walks_entries(loop: Op) -> bool:
    is_innermost = not any(op.regions for op in loop.body.ops)
    return is_innermost and not loop.operands[0].made_by("arith.constant")


def _bound(host: Builder, before: Builder, loop: Op, output: Value) -> None:
    """It ends where the arrays that it walks do. Unsigned, a negative index is a large one."""
    (position, *_), (start, end, *_) = loop.body.arguments, loop.operands
    shortest = host.constant(-1)

    def clamp(build: Builder, op: Op) -> None:
        nonlocal shortest
        if (table := op.operands[0]) is not output and VALIDATED in op.attributes:
            sizes = list(map(host.index, host.sizes(table)))
            if table.shaped.rank == 1 and op.operands[1] is position:
                shortest = host.binary("minui", shortest, sizes[0])
            else:
                lasts = (host.binary("maxsi", host.binary("subi", n, 1), 0) for n in sizes)
                pairs = zip(op.operands[1:], lasts, strict=True)
                op.operands[1:] = [build.binary("minui", *pair) for pair in pairs]
            op.attributes[IN_BOUNDS] = None

    rewrite_ops(loop, clamp, "tensor.extract")
    end = before.binary("minui", end, shortest)
    loop.operands[:2] = before.binary("minui", start, end), end
