"""States as asserts what the lookups and the integer divisions in a linalg op take for granted.

Most cannot fail, and get none. Others depend only on sizes and scalars, so the host checks them.
"""

import functools
import itertools
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic, filled_with
from scons_mlir.analysis.ranges import LARGEST_SIZE, Bounder, Bounds, is_whole
from scons_mlir.ir import Block, Builder, Number, Op, Value, attributes, linalg, rewrite, tensors
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.rewriting import all_blocks, host_blocks
from scons_mlir.passes.divisions import BY_ZERO, may_divide_by_zero
from scons_mlir.sparse.bounds import IN_BOUNDS, VALIDATED

OUTSIDE = "an index lies outside its tensor; check the inputs' values"

_MONOTONIC = {f"arith.{name}" for name in ("addi", "subi", "muli", "minsi", "maxsi", "index_cast")}
_DEEPEST = 32  # ops


@rewrite(Generic, within=host_blocks)
def state_preconditions(host: Builder, generic: Generic) -> None:
    if not generic.op.named("tensor.extract", *DIVISIONS) or 0 in generic.sizes:
        return
    body = _Body(host, generic)
    for block in all_blocks(generic.op):
        build = Builder()
        open_ones = [(op, test) for op in block.ops for test in body.unproven(build, op)]
        if not open_ones:
            continue
        conditional = _conditionally_used(build, block)
        for op, test in open_ones:
            message = BY_ZERO if test.size is None else OUTSIDE
            if (used := conditional.get(op)) is not None:
                build.require(~used | test.holds, message)
            elif block is not generic.op.body or not body.require_on_host(test, message):
                build.require(test.holds, message)
        block.ops[-1:-1] = build.ops  # last, so that the model's own message comes first


@dataclass(frozen=True)
class _Test:
    holds: Value
    subject: Value
    #: The size that the subject must lie in. None for a divisor.
    size: Value | int | None


@dataclass(frozen=True)
class _Span:
    """On the host: the least and the greatest that an integer in the body becomes."""

    low: Value
    high: Value
    loops: frozenset[int] = frozenset()


class _Body:
    def __init__(self, host: Builder, generic: Generic) -> None:
        self.host, self.generic = host, generic
        self.outside = set(Op("", regions=generic.op.regions).captures())
        self.bounds = Bounder(_known_bounds(generic))
        self.span = functools.cache(self._span)

    def unproven(self, build: Builder, op: Op) -> list[_Test]:
        if may_divide_by_zero(op, self.bounds):
            divisor = op.operands[1]
            return [_Test(build.compare("ne", divisor, 0), divisor, None)]
        if op.name != "tensor.extract" or op.attributes.keys() & {IN_BOUNDS, VALIDATED}:
            return []
        table, *indices = op.operands
        return [
            _Test(build.compare("ult", index, size), index, size)
            for index, size in zip(indices, self.host.sizes(table), strict=True)
            if not self._fits(index, size)
        ]

    def _fits(self, index: Value, size: Value | int) -> bool:
        low, high = self.bounds.of(index)
        return isinstance(size, int) and low >= 0 and high < size

    def require_on_host(self, test: _Test, message: str) -> bool:
        """False if only the kernel can tell."""
        host, span = self.host, self.span(test.subject)
        if not span or (test.size is None and span.loops):
            return False
        if test.size is None:
            holds = host.compare("ne", span.low, 0)
        else:
            ends = (host.compare("ult", end, test.size) for end in (span.low, span.high))
            holds = host.binary("andi", *ends)
        idle = host.compare("eq", host.product(list(self.generic.extents(host).values())), 0)
        host.require(host.binary("ori", holds, idle), message)
        return True

    def _span(self, value: Value, depth: int = 0) -> _Span | None:
        """Exact, as each op here is monotonic and no loop counts twice."""
        host, op = self.host, value.producer
        if value in self.outside:
            return _Span(value, value)
        if not op or op.regions or op.name in DIVISIONS or depth > _DEEPEST:
            return None
        if (loop := linalg.index_loop(op)) is not None:
            last = host.binary("subi", host.index(self.generic.extents(host)[loop]), 1)
            return _Span(host.constant(0), last, frozenset([loop]))
        spans = [span for operand in op.operands if (span := self.span(operand, depth + 1))]
        loops = [loop for span in spans for loop in span.loops]
        if len(spans) < len(op.operands) or len(loops) > len(set(loops)):
            return None

        def at(*operands: Value) -> Value:
            return host.add(op.clone(dict(zip(op.operands, operands, strict=True)))).result

        if not loops and len(op.results) == 1 and op.name.startswith(("arith.", "tensor.dim")):
            same = at(*(span.low for span in spans))
            return _Span(same, same)
        if op.name not in _MONOTONIC or value.type not in ("index", "i64"):
            return None
        ends = itertools.product(*((span.low, span.high) for span in spans))
        corners = list(itertools.starmap(at, ends))
        low = functools.reduce(functools.partial(host.binary, "minsi"), corners)
        high = functools.reduce(functools.partial(host.binary, "maxsi"), corners)
        return _Span(low, high, frozenset(loops))


def _known_bounds(generic: Generic) -> dict[Value, Bounds]:
    known, sizes = {}, generic.sizes
    for op in generic.op.walk():
        if (loop := linalg.index_loop(op)) is not None:
            known[op.result] = 0, (sizes[loop] or LARGEST_SIZE) - 1
    for operand, element in zip(generic.inputs, generic.op.body.arguments, strict=False):
        if is_whole(element) and (same := _every_element(operand)) is not None:
            known[element] = same, same
    return known


def _every_element(operand: Value) -> int | None:
    if scalar := filled_with(operand) if operand.is_shaped else operand:
        return attributes.constant_integer(scalar)
    number = attributes.splat(tensors.behind_reshapes(operand))
    return attributes.integer(number) if number else None


def _conditionally_used(build: Builder, block: Block) -> dict[Op, Number]:
    """The ops whose results only selects pass on, and when one does. Padding is written so."""
    always: set[Value] = set()
    when: dict[Value, Number] = {}
    found = {}
    for op in reversed(block.ops):
        may_be_unused = len(op.results) == 1 and not op.regions and op.result not in always
        if (used := when.get(op.result) if may_be_unused else None) is not None:
            found[op] = used
        for position, operand in enumerate(op.captures() if op.regions else op.operands):
            needed = used
            if op.name == "arith.select" and position and op.operands[0].type == "i1":
                condition = build.number(op.operands[0])
                taken = condition if position == 1 else ~condition
                needed = taken if used is None else used & taken
            if needed is None:
                always.add(operand)
            elif operand not in always:
                when[operand] = when[operand] | needed if operand in when else needed
    return found
