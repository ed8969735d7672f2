"""Sorts and top-k. A comparator of keys, which any of JAX's is, becomes a sort for each key."""

import functools
from dataclasses import dataclass

from scons_mlir.frontends.mlir.tosa.scalars import has_no_sign
from scons_mlir.frontends.stablehlo.operators import loops, whole
from scons_mlir.frontends.stablehlo.operators.elements import in_total_order
from scons_mlir.frontends.stablehlo.sizes import indices_of, sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Block, Body, Builder, Number, Value, attributes, tensors
from scons_mlir.ir.syntax import read_dictionary
from scons_mlir.ir.tensors import Index
from scons_mlir.ir.types import is_float
from scons_mlir.passes.whole.lines import replaced

_COMPARISONS = ("arith.cmpi", "arith.cmpf")


@dataclass(frozen=True)
class _Key:
    #: In the comparator: the key of its first elements.
    value: Value
    unsigned: bool
    descending: bool


def _sort(build: Builder, op: Operator) -> list[Value]:
    rank = op.inputs[0].rank
    axis = (op.integer("dimension") if "dimension" in op.given else -1) % rank
    return _sorted(build, op, op.blocks[0], op.operands, axis)


def approximate_top_k(build: Builder, op: Operator) -> list[Value]:
    """It is exact, as XLA's is on a CPU or a GPU."""
    options = read_dictionary(op.given["mhlo.backend_config"] or "{}")[0]
    axis, operands = attributes.integer(options["reduction_dim"]), op.operands[: len(op.results)]
    ordered = _sorted(build, op, op.function("called_computations"), operands, axis)
    shape = replaced(sizes_of(build, operands[0]), axis, op.results[0].sizes[axis] or 0)
    return [tensors.extract_slice(build, x, [(0, size, 1) for size in shape]) for x in ordered]


def _sorted(
    build: Builder, op: Operator, block: Block, operands: list[Value], axis: int
) -> list[Value]:
    comparator = op.isolated(block, [x.element for x in operands for _ in range(2)])
    keys = _keys(comparator.ops[-1].operands[0], comparator.arguments)
    if not keys:

        def precedes(inner: Builder, one: list[Number], other: list[Number]) -> Number:
            pairs = zip(one, other, strict=True)
            return op.apply(inner, block, *(each for pair in pairs for each in pair))[0]

        shape = sizes_of(build, operands[0])
        positions = whole.sort_by_counting(build, operands, axis, precedes, shape)
        return [_take(build, x, positions, axis) for x in operands]
    sorted_so_far = operands
    for key in reversed(keys):  # each sort is stable
        found = loops.each_element(build, functools.partial(_key, comparator, key), *sorted_so_far)
        order = {"unsigned": key.unsigned, "descending": key.descending}
        positions = whole.sort(op.lowerer.calls.at(build), found, axis, None, **order)
        sorted_so_far = [_take(build, x, positions, axis) for x in sorted_so_far]
    return sorted_so_far


def _key(comparator: Body, key: _Key, *elements: Number) -> Number:
    build = elements[0].build
    values = {old: elements[n // 2].value for n, old in enumerate(comparator.arguments)}
    build.ops += [op.clone(values) for op in comparator.ops[:-1]]
    return build.number(values[key.value])


def _keys(result: Value, arguments: list[Value]) -> list[_Key]:
    """Of `k(a) < k(b)`, or of `k(a) < k(b) or k(a) == k(b) and ...`. Of any other, none."""
    if compare := result.made_by(*_COMPARISONS):
        predicate, (left, right) = attributes.predicate(compare), compare.operands
        if predicate[1:] in ("lt", "gt"):
            for one, other, is_swapped in ((left, right, False), (right, left, True)):
                if _mirrors(one, other, arguments):
                    return [_Key(one, predicate[0] == "u", (predicate[1:] == "gt") != is_swapped)]
        return []
    either = result.made_by("arith.ori")
    both = either and either.operands[1].made_by("arith.andi")
    tie = both and both.operands[0].made_by(*_COMPARISONS)
    if not (either and both and tie and attributes.predicate(tie) in ("eq", "oeq")):
        return []
    first, rest = _keys(either.operands[0], arguments), _keys(both.operands[1], arguments)
    if len(first) != 1 or not rest:
        return []
    is_same_key = all(_mirrors(first[0].value, x, arguments, n) for n, x in enumerate(tie.operands))
    return first + rest if is_same_key else []


def _mirrors(one: Value, other: Value, arguments: list[Value], side: int = 1) -> bool:
    """Whether `other` is of that side's elements what `one` is of the first side's."""

    @functools.cache
    def match(one: Value, other: Value) -> bool:
        if not (a := one.producer) or not (b := other.producer):
            return (one, other) in zip(arguments[::2], arguments[side::2], strict=True)
        is_alike = (a.name, a.properties, one.type) == (b.name, b.properties, other.type)
        return is_alike and not a.regions and all(map(match, a.operands, b.operands))

    return match(one, other)


def _take(build: Builder, x: Value, positions: Value, axis: int) -> Value:
    last = build.number(sizes_of(build, x)[axis]) - 1

    def formula(inner: Builder, point: list[Number]) -> Number:
        """The limit changes nothing, but spares a check of the index."""
        at = loops.load(inner, positions, point).cast("index_cast", "index").at_most(last)
        return loops.load(inner, x, replaced(point, axis, at))

    return loops.generate(build, sizes_of(build, positions), formula)


def top_k(build: Builder, op: Operator) -> list[Value]:
    """Floats are in their total order, and of equal ones the first comes first."""
    x, axis = op.operands[0], op.inputs[0].rank - 1
    count: Index | None = op.results[0].sizes[-1]
    if count is None:
        (count,) = indices_of(build, op.operands[1]) if op.operands[1:] else [op.integer("k")]
    keys = loops.each_element(build, in_total_order, x) if is_float(x.element) else x
    order = {"unsigned": has_no_sign(op.inputs[0].element), "descending": True}
    positions = whole.sort(op.lowerer.calls.at(build), keys, axis, count, **order)
    narrow = loops.each_element(build, lambda at: at.resized("i32"), positions)
    return [_take(build, x, positions, axis), narrow]


PATTERNS: dict[str, Pattern] = {"chlo.top_k": top_k, "stablehlo.sort": _sort}
