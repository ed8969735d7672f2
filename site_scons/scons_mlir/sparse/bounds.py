"""Keeps loops inside their arrays, and finite, whatever the matrix's indices hold.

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


def dense_counters(nest: Op) -> list[tuple[Op, Value]]:
    """Those of the loops that count along an axis until they have met each stored coordinate."""
    found = []
    for loop in nest.named("scf.while"):
        test, body = loop.blocks()
        turns = zip(test.ops[-1].operands[1:], body.arguments, body.ops[-1].operands, strict=False)
        for given, old, new in turns:
            is_tested = any(given in op.captures() for op in test.ops[:-1])
            is_stepped = (step := new.made_by("arith.addi")) and step.operands[0] is old
            if is_stepped and not is_tested:
                found.append((loop, given))
    return found


def bound_counter(loop: Op, counter: Value, limit: Value) -> None:
    """It would never meet a coordinate that is out of order."""
    test = next(iter(loop.blocks()))
    build, end = Builder(test.ops[:-1]), test.ops[-1]
    end.operands[0] = (build.number(counter).below(limit) & end.operands[0]).value
    test.ops = [*build.ops, end]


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
