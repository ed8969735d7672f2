"""Puts the sparsifier's loops for one op inside a linalg.generic over its result."""

from scons_mlir.ir import Block, Builder, Op, Value, attributes, linalg
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.attributes import constant_integer
from scons_mlir.ir.rewriting import replace_ops
from scons_mlir.sparse import scatter
from scons_mlir.sparse.bounds import VALIDATED, bound_inner_loops

_SUMS = ("arith.addf", "arith.addi")
_IN_ANY_ORDER = ("f32", "f64", "i32", "i64")


def as_generic(host: Builder, ops: list[Op], output: Value, start: Value) -> Value:
    """`ops` read and write `output` in place, and its first elements are those of `start`."""
    nest = Op("scf.execute_region", regions=[[Block([], ops)]])
    bound_inner_loops(host, nest, output)
    loops = _loops_over_result(nest, output)
    if loops is None:
        return scatter.on_one_thread(host, nest, output, start)

    element = start.element
    body = Block([Value(element), Value(element)])
    build = Builder(body.ops)
    for loop in loops:
        replace_ops(nest, {loop: loop.body.ops[:-1]})
    nest.substitute({loop.body.arguments[0]: build.loop_index(n) for n, loop in enumerate(loops)})
    loaded: dict[Value, Value] = {}
    last = _carry(nest.body, output, body.arguments[0], loaded)
    body.ops += [*nest.body.ops, Op("linalg.yield", [last])]
    op = linalg.generic([start], start, body)
    op.substitute(loaded)
    for inner in list(op.walk()):
        _share_sum(inner)
    return host.add(op).result


def _touches(op: Op, output: Value) -> bool:
    return any(output in inner.operands for inner in op.walk())


def _loops_over_result(nest: Op, output: Value) -> list[Op] | None:
    """For each axis, the one loop that walks all of it. Then no two elements share any work."""
    places = {
        tuple(op.operands[op.operands.index(output) + 1 :])
        for op in nest.walk()
        if output in op.operands
    }
    around = [op for op in nest.walk() if op.regions and op is not nest and _touches(op, output)]
    if len(places) != 1 or any(op.name not in ("scf.for", "scf.if") for op in around):
        return None
    whole = {op.body.arguments[0]: op for op in around if op.name == "scf.for" and _is_whole(op)}
    (place,) = places
    if len(set(place)) < len(place) or not whole.keys() >= set(place):
        return None
    return [whole[index] for index in place]


def _is_whole(loop: Op) -> bool:
    """The sparsifier starts at a constant 0 only where it walks all of a dense level."""
    return not loop.results and constant_integer(loop.operands[0]) == 0


def _carry(block: Block, output: Value, current: Value, loaded: dict[Value, Value]) -> Value:
    """Turns the one element that the block reads and writes into a value. Returns its last."""
    kept = []
    for op in block.ops:
        if output in op.operands and op.results:
            loaded[op.result] = current
            continue
        if output in op.operands:
            current = loaded.get(op.operands[0], op.operands[0])
            continue
        if _touches(op, output):
            if op.name == "scf.for":
                op.operands.append(current)
                op.body.arguments.append(current := Value(current.type))
            elif not op.regions[1]:
                op.regions[1] = [Block([], [Op("scf.yield")])]
            for inner in op.blocks():
                last = _carry(inner, output, current, loaded)
                inner.ops[-1].operands.append(last)
            op.results.append(current := Value(current.type, op))
        kept.append(op)
    block.ops = kept
    return current


def _share_sum(loop: Op) -> None:
    """An innermost loop that only adds up becomes an scf.parallel, for a team of threads."""
    if loop.name != "scf.for" or len(loop.results) != 1 or any(op.regions for op in loop.body.ops):
        return
    if any(map(_may_fault, loop.body.ops)):
        return
    (index, total), (*ops, end) = loop.body.arguments, loop.body.ops
    add = end.operands[0].made_by(*_SUMS)
    if not add or add not in ops or total.type not in _IN_ANY_ORDER:
        return
    if _uses(loop, total) != [add] or _uses(loop, add.result) != [end]:
        return
    (term,) = (value for value in add.operands if value is not total)
    pair = [Value(total.type), Value(total.type)]
    add.operands = list(pair)
    joining = Block(pair, [add, Op("scf.reduce.return", [add.result])])
    ops = [*(op for op in ops if op is not add), Op("scf.reduce", [term], regions=[[joining]])]
    loop.name, loop.regions = "scf.parallel", [[Block([index], ops)]]
    loop.properties = {}
    attributes.set_segments(loop, 1, 1, 1, 1)


def _may_fault(op: Op) -> bool:
    """'prepare' cannot check an index or a divisor inside an scf.parallel."""
    if op.name == "tensor.extract":
        return VALIDATED not in op.attributes
    return op.name == "cf.assert" or op.name in DIVISIONS


def _uses(loop: Op, value: Value) -> list[Op]:
    return [op for op in loop.body.ops for operand in op.operands if operand is value]
