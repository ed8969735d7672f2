"""Replaces the ops of each attention that is recognised."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from scons_mlir.analysis.attention import ATTENTION
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Number, Op, Value, linalg, tensors, users_in
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.kernels.attention.formulas import RESHAPING, Applied, Axis, Element, Formula, within
from scons_mlir.kernels.attention.recognition import LOWEST, Found, find_attention
from scons_mlir.passes.guards import require_equal


def fuse_attentions(function: Op, splits_keys: bool) -> None:
    if found := {each.product: each for each in _attentions(function, splits_keys)}:
        _replace(function, found)


def _attentions(function: Op, splits_keys: bool) -> Iterator[Found]:
    all_users = functools.cache(lambda: users_in(function))

    def readers(value: Value) -> Iterator[Op]:
        for op in all_users()[value]:
            if op.name in RESHAPING:
                yield from readers(op.result)
            elif op.name != "tensor.dim":
                yield op

    def sole_user(value: Value) -> Op | None:
        users = list(readers(value))
        return users[0] if len(users) == 1 else None

    for block in open_blocks(function):
        for generic in filter(None, map(Generic.of, block.ops)):
            if generic.reductions and (found := find_attention(generic, sole_user, splits_keys)):
                # Where the shares are wanted for something else, they are stored anyway.
                made = (value for op in found.softmax for value in op.results)
                if all(found.replaced.issuperset(readers(value)) for value in made):
                    yield found


def _replace(function: Op, found: dict[Op, Found]) -> None:
    """The ops before the second product are then dead."""
    for finish, division in (each.division for each in found.values() if each.division):
        generic, products = Generic(finish), {op.result for op in found}
        pairs = zip(finish.body.arguments, finish.operands, strict=True)
        (mixed,) = (new for new, old in pairs if old in products and new in division.operands)
        finish.substitute({division.result: mixed})
        for op in finish.body.ops[-2::-1]:
            if not any(op.result in user.operands for user in finish.body.ops):
                finish.body.ops.remove(op)
        for position in reversed(range(len(generic.inputs))):
            if not generic.uses(position):
                generic.remove_input(position, mixed)

    def fused(build: Builder, op: Op) -> Value | None:
        return _attention(build, found[op]) if op in found else None

    rewrite_ops(function, fused, Generic.NAME, within=open_blocks)


def _attention(build: Builder, found: Found) -> Value:
    loops = [axis for index in found.indices for axis in index]
    every = [*loops, found.column, *found.depth]
    sizes = {axis: build.number(build.sizes(axis.tensor)[axis.position]) for axis in every}
    for element in (found.query, found.key, found.value, *within(found.score)):
        if isinstance(element, Element) and element != found.dot:
            for size, index in zip(build.sizes(element.tensor), element.indices, strict=True):
                require_equal(build, size, build.total([sizes[axis] for axis in index]).held)

    body = _Body(sizes, loops)
    block = body.yielding(body.attend(found))
    empty = tensors.empty(build, [sizes[axis].held for axis in loops], "f32")
    result = build.add(linalg.generic([], empty, block)).result

    # Back to the product's shape, with its axes of one.
    digits = [[sizes[axis].held for axis in index] or [1] for index in found.indices]
    flat = [size for each in digits for size in each]
    if len(flat) > len(loops):
        kept = [n for n, size in enumerate(flat) if size != 1]
        ends = [*kept[1:], len(flat)]
        groups = [list(range(a, b)) for a, b in zip([0, *kept[1:]], ends, strict=True)]
        result = tensors.expand(build, result, groups, flat)
    if len(flat) > len(digits):
        numbers = iter(range(len(flat)))
        result = tensors.collapse(build, result, [[next(numbers) for _ in each] for each in digits])
    return build.cast("tensor.cast", result, found.product.result.type)


class _Body(Body):
    def __init__(self, sizes: dict[Axis, Number], loops: Sequence[Axis]) -> None:
        super().__init__("f32")
        self.lengths = sizes
        self.point = {axis: self.number(self.loop_index(n)) for n, axis in enumerate(loops)}
        self.known: dict[Formula, Value] = {}

    def attend(self, found: Found) -> Number:
        length = self.number(self.lengths[found.column])
        state = [self.constant(first, "f32") for first in (LOWEST, 0.0, 0.0)]
        with self.each(0, length, carried=state) as self.point[found.column]:
            self.known[found.dot] = self._dot(found)
            peak, total, mixed = map(self.number, state)
            score = self.number(self._value(found.score))
            higher = peak.apply("arith.maximumf", score)
            fading, power = ((each - higher).apply("math.exp") for each in (peak, score))
            mixed = mixed * fading + power * self._factor(found.value)
            state[:] = higher.value, (total * fading + power).value, mixed.value
        self.ops[-1].attributes[ATTENTION] = None

        _, total, mixed = map(self.number, state)
        if found.least_total is not None:
            total = (total < found.least_total).choose(found.least_total, total)
        elif not found.division and not length.known:  # a sum of no shares is zero
            total = length.equals(0).choose(1.0, total)
        return mixed / total

    def _dot(self, found: Found) -> Value:
        total = [self.constant(0.0, "f32")]
        with ExitStack() as nest:
            for axis in found.depth:
                self.point[axis] = nest.enter_context(self.each(0, self.lengths[axis], 1, total))
            total[0] = (self._factor(found.query) * self._factor(found.key) + total[0]).value
        return total[0]

    def _factor(self, element: Element) -> Number:
        return self.number(self._load(element)).cast("extf", "f32")

    def _load(self, element: Element) -> Value:
        return self.load(element.tensor, *map(self._position, element.indices))

    def _position(self, index: Sequence[Axis]) -> Number:
        position = self.number(0)
        for axis in index:
            position = position * self.lengths[axis] + self.point[axis]
        return position

    def _value(self, formula: Formula) -> Value:
        if isinstance(formula, Value):
            return formula
        if formula not in self.known:
            if isinstance(formula, Applied):
                op, operands = formula.op, map(self._value, formula.operands)
                made = self.add(op.clone(dict(zip(op.operands, operands, strict=True)))).result
            elif isinstance(formula, Element):
                made = self._load(formula)
            else:
                made = self._position(formula).value
            self.known[formula] = made
        return self.known[formula]
