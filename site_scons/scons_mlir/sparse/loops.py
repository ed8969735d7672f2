"""Puts the sparsifier's loops for one op inside a linalg.generic over its result."""

from scons_mlir.ir import Block, Body, Builder, Op, Value, attributes, linalg, users_in
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.attributes import constant_integer
from scons_mlir.ir.rewriting import carry, replace_ops
from scons_mlir.sparse import scatter
from scons_mlir.sparse.bounds import VALIDATED, bound_inner_loops

_NESTING = ("scf.for", "scf.if")
_SUMS = ("arith.addf", "arith.addi")
_IN_ANY_ORDER = ("f32", "f64", "i32", "i64")


def as_generic(host: Builder, ops: list[Op], output: Value, start: Value) -> Value:
    """`ops` read and write `output` in place, and its first elements are those of `start`."""
    nest = Op("scf.execute_region", regions=[[Block([], ops)]])
    bound_inner_loops(host, nest, output)
    loops = _loops_over_result(nest, output)
    if loops is None:
        return scatter.on_one_thread(host, nest, output, start)

    body = Body(start.element, start.element)
    for loop in loops:
        replace_ops(nest, {loop: loop.body.ops[:-1]})
    nest.substitute({loop.body.arguments[0]: body.loop_index(n) for n, loop in enumerate(loops)})
    loaded: dict[Value, Value] = {}

    def access(_: Builder, op: Op, current: Value) -> Value:
        """The one element that the loops read and write becomes a value."""
        loaded.update(dict.fromkeys(op.results, current))
        return current if op.results else loaded.get(op.operands[0], op.operands[0])

    last = carry(nest.body, body.arguments[0], access, lambda op: _touches(op, output), _NESTING)
    body.ops += nest.body.ops
    op = linalg.generic([start], start, body.yielding(last))
    op.substitute(loaded)
    for inner in list(op.walk()):
        _share_sum(inner)
    return host.add(op).result


def _touches(op: Op, output: Value) -> bool:
    return any(output in inner.operands for inner in op.walk())


def _loops_over_result(nest: Op, output: Value) -> list[Op] | None:
    """For each axis, the one loop that walks all of it. Then no two elements share any work."""
    places = {tuple(op.operands[op.operands.index(output) + 1 :]) for op in users_in(nest)[output]}
    around = [op for op in nest.walk() if op.regions and op is not nest and _touches(op, output)]
    if len(places) != 1 or any(op.name not in _NESTING for op in around):
        return None
    whole = {op.body.arguments[0]: op for op in around if op.name == "scf.for" and _is_whole(op)}
    (place,) = places
    if len(set(place)) < len(place) or not whole.keys() >= set(place):
        return None
    return [whole[index] for index in place]


def _is_whole(loop: Op) -> bool:
    """The sparsifier starts at a constant 0 only where it walks all of a dense level."""
    return not loop.results and constant_integer(loop.operands[0]) == 0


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
    if (users := users_in(loop))[total] != [add] or users[add.result] != [end]:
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
