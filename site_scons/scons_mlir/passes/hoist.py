"""Moves work that depends only on weights and constants into setups, which run once.

A setup is a function that takes weights and fills kept buffers. Those last between calls, at the
start of the arena. Entries that need the same work share its buffer.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from scons_mlir.analysis.attention import OnlineSoftmax
from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.host import WEIGHT, described_arguments
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.analysis.whole import operands_of
from scons_mlir.ir import Body, Builder, Module, Op, Value
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.attributes import Elements, constant_integer
from scons_mlir.ir.tensors import VIEWS
from scons_mlir.ir.types import is_float
from scons_mlir.ir.writer import write

#: On a memref.global that a setup fills.
KEPT = "scons_mlir.kept"
SETUP_PREFIX = "scons_mlir.setup"

_KERNELS = (Generic.NAME, "func.call")
_WORK = (*_KERNELS, "tensor.insert_slice")
_MOVABLE = (*_WORK, *VIEWS, "arith.constant", "tensor.empty", "tensor.extract")
#: A result that is kept may be twice as large as what it is made from, and this many bytes more.
_SMALL = 2**20
#: From this many on, quantised weights are not kept as floats.
MANY_WEIGHTS = 2**16


class Fixed:
    """The values of a function that are the same in every call."""

    def __init__(self, function: Op, numbers: dict[Hashable, int] | None = None) -> None:
        self._numbers = {} if numbers is None else numbers
        #: Values with one number are equal, also in other functions that share `numbers`.
        self.number: dict[Value, int] = {}
        #: The bytes of the weights and constants that each is made from, at most its own.
        self.source_bytes: dict[Value, int] = {}
        self.weights: dict[Value, str | None] = {}
        #: Floats that are made from integers of fewer bytes, and what is made from those floats.
        self.unpacked: set[Value] = set()
        for argument, given in described_arguments(function).items():
            if WEIGHT in given and _is_static_tensor(argument):
                self.weights[argument] = given[WEIGHT]
                self._add(argument, (given[WEIGHT], argument.type), _bytes(argument))
        for block in open_blocks(function):
            for op in block.ops:
                if block is function.body or not _may_divide_badly(op):  # or a branch may guard it
                    self._consider(op)

    def __contains__(self, value: Value) -> bool:
        return value in self.number

    def _consider(self, op: Op) -> None:
        if op.name not in _MOVABLE or not op.results or any(v not in self for v in op.operands):
            return
        used = op.captures()
        sized = all(_is_static_tensor(v) or not v.is_shaped for v in op.results)
        if not sized or any(value not in self for value in used):
            return
        made_from = sum(self.source_bytes[value] for value in used)
        for position, result in enumerate(op.results):
            own = _bytes(result)
            is_stored = op.name == "arith.constant" and not _is_splat(op)
            key = write(op), position, *(self.number[value] for value in used)
            self._add(result, key, own if is_stored else min(made_from, own))
            if 0 < 1.5 * made_from < own and is_float(result.element) and self._unpacks(op):
                self.unpacked.add(result)

    def _unpacks(self, op: Op) -> bool:
        generic = as_map(op)
        inputs = generic.inputs if generic else op.operands[:1] if op.name in VIEWS else []
        return any(
            value in self.unpacked or (self.source_bytes[value] and not is_float(value.element))
            for value in inputs
        )

    def _add(self, value: Value, key: Hashable, source_bytes: int) -> None:
        self.number[value] = self._numbers.setdefault(key, len(self._numbers))
        self.source_bytes[value] = source_bytes


def has_integer_weights(function: Op) -> bool:
    """Or constants. This is far quicker to tell than what is fixed."""
    weights = [value for value, given in described_arguments(function).items() if WEIGHT in given]
    constants = (op.result for op in function.named("arith.constant"))
    return any(value.is_tensor and not is_float(value.element) for value in (*weights, *constants))


@dataclass
class _Kept:
    name: str
    value: Value
    fixed: Fixed
    #: The entries that read it.
    readers: list[str] = field(default_factory=list)


def hoist_weight_work(module: Module) -> None:
    numbers: dict[Hashable, int] = {}
    kept: dict[int, _Kept] = {}
    reads: list[tuple[Op, dict[Value, _Kept]]] = []
    for function in module.functions():
        fixed, found = Fixed(function, numbers), {}
        for value in dict.fromkeys(_worth_keeping(function, fixed)):
            new = _Kept(f"kept.{len(kept)}", value, fixed)
            found[value] = kept.setdefault(fixed.number[value], new)
            found[value].readers.append(function.symbol)
        reads.append((function, found))

    # A caller may load the weights of one entry only, so each set of readers has its own setup.
    by_readers = defaultdict(list)
    for item in kept.values():
        by_readers[frozenset(item.readers)].append(item)
    module.ops[:0] = map(_declare, kept.values())
    module.ops += itertools.starmap(_setup, enumerate(by_readers.values()))
    for function, found in reads:
        _read_kept(function, found)


def _worth_keeping(function: Op, fixed: Fixed) -> Iterator[Value]:
    """The last results of fixed work that other kernels read."""
    seen: set[Value] = set()
    waiting = [
        value
        for block in open_blocks(function)
        for op in block.ops
        if op.name in _KERNELS and not any(result in fixed for result in op.results)
        for value in _inputs(op)
    ]
    for value in waiting:  # it grows
        op = value.producer
        if value in seen or value not in fixed or not op:
            continue
        seen.add(value)
        source = fixed.source_bytes[value]
        is_large = value.is_tensor and math.prod(n or 0 for n in value.shaped.sizes) >= MANY_WEIGHTS
        stays_packed = is_large and value in fixed.unpacked
        if op.name in _WORK and 0 < _bytes(value) <= 2 * source + _SMALL and not stays_packed:
            yield value
        elif op.name in (*_WORK, *VIEWS):
            waiting += _inputs(op) if op.name in _KERNELS else op.operands[:1]


def _inputs(kernel: Op) -> list[Value]:
    if OnlineSoftmax.of(kernel):
        return Generic(kernel).tables
    return Generic(kernel).inputs if Generic.of(kernel) else operands_of(kernel)[0]


def _declare(kept: _Kept) -> Op:
    type = kept.value.shaped.memref
    syntax = f'memref.global "private" @{kept.name} : {type} = uninitialized {{{KEPT}}}'
    return Builder().op(syntax)


def _buffer(build: Builder, kept: _Kept) -> Value:
    type = kept.value.shaped.memref
    return build.value(type, f"memref.get_global @{kept.name} : {type}")


def _setup(number: int, items: list[_Kept]) -> Op:
    body = Body()
    weights: dict[str | None, Value] = {}
    copies: dict[Value, Value] = {}

    def compute(wanted: Value, fixed: Fixed) -> Value:
        stack = [wanted]
        while stack:
            value = stack.pop()
            if value in copies:
                continue
            if not value.producer:
                if (name := fixed.weights[value]) not in weights:
                    weights[name] = body.parameter(value.type, {WEIGHT: name})
                copies[value] = weights[name]
            elif missing := [v for v in value.producer.captures() if v not in copies]:
                stack += [value, *missing]
            else:
                body.add(value.producer.clone(copies))
        return copies[wanted]

    for item in items:
        buffer = _buffer(body, item)
        body.materialize(compute(item.value, item.fixed), buffer, "restrict writable")
    return body.function(f"{SETUP_PREFIX}.{number}")


def _read_kept(function: Op, found: dict[Value, _Kept]) -> None:
    """The ops that made these values are then dead."""
    build = Builder()
    distinct = {kept.name: kept for kept in found.values()}
    opened = {name: build.to_tensor(_buffer(build, kept)) for name, kept in distinct.items()}
    function.substitute({value: opened[kept.name] for value, kept in found.items()})
    function.body.ops[:0] = build.ops


def _may_divide_badly(op: Op) -> bool:
    return any((constant_integer(each.operands[1]) or 0) < 1 for each in op.named(*DIVISIONS))


def _is_static_tensor(value: Value) -> bool:
    return value.is_tensor and value.shaped.is_static


def _is_splat(constant: Op) -> bool:
    elements = Elements.of(constant.properties["value"])
    return not elements or elements.splat is not None


def _bytes(value: Value) -> int:
    return value.shaped.static_bytes if value.is_tensor else 0
