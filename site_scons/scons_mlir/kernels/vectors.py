"""Evaluates the body of a linalg op on buffers at several neighbouring points of one loop.

Upstream's vectoriser takes a whole op of a fixed shape, and no windows or strides. This takes one
vector of any op: what cannot be done on vectors is done lane by lane.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Builder, Op, Value, linalg
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import is_signless, is_vector

#: Those that lie in a vector as they lie in memory.
_LOADABLE = ("i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64")
_SIGN_CAST = "builtin.unrealized_conversion_cast"


def is_vectorisable(op: Op) -> bool:
    """Of the types with a sign, it takes only the bytes that hold quantised weights."""
    if op.name != Generic.NAME:
        return all(_is_scalar(value.element) for value in op.operands)
    inputs = op.body.arguments[: len(Generic(op).inputs)]
    values = [value for value in op.body.arguments if value not in inputs or value.type != "ui8"]
    values += (value for inner in op.body.ops for value in inner.results)
    return all(_is_scalar(value.type) for value in values)


@dataclass(frozen=True)
class Span:
    """Points that differ in one loop. A value that is the same at all of them stays a scalar."""

    build: Builder
    #: The first point: an index for each loop.
    point: Mapping[int, Value]
    loop: int
    lanes: int

    def evaluate(self, op: Op, known: Mapping[Value, Value]) -> Value:
        """What the op yields. `known` has the elements of buffers that are not to be read."""
        if op.name != Generic.NAME:  # a copy or a fill
            return self.operand(op, 0, known)
        *ops, end = op.body.ops
        (yielded,) = self.compute(op, known, ops, end.operands)
        return yielded

    def compute(
        self, op: Op, known: Mapping[Value, Value], ops: Sequence[Op], wanted: Sequence[Value]
    ) -> list[Value]:
        """Values of its body, by way of some of its ops. `known` may have results of the others."""
        used = {*wanted, *(value for inner in ops for value in inner.captures())}
        values = dict(known) | {
            argument: self.operand(op, position, known)
            for position, argument in enumerate(op.body.arguments)
            if argument in used
        }
        for inner in ops:
            values.update(zip(inner.results, self.apply(inner, values), strict=True))
        return [values.get(value, value) for value in wanted]

    def apply(self, op: Op, values: Mapping[Value, Value]) -> list[Value]:
        if (loop := linalg.index_loop(op)) is not None:
            return [self._index(loop)]
        given = {value: values.get(value, value) for value in op.captures()}
        if not any(is_vector(value.type) for value in given.values()):
            return self.build.add(op.clone(given)).results
        has_one_power = op.name == "math.fpowi"  # in LLVM
        if op.name.startswith(("arith.", "math.", _SIGN_CAST)) and not has_one_power:
            new = op.clone({old: self.spread(value) for old, value in given.items()})
            new.results = [Value(self._vector(result.type), new) for result in op.results]
            return self.build.add(new).results
        copies = []
        for lane in range(self.lanes):
            copy = op.clone({old: self.build.lane(value, lane) for old, value in given.items()})
            copies.append(self.build.add(copy).results)
        return [self.build.pack(lanes) for lanes in zip(*copies, strict=True)]

    def spread(self, value: Value) -> Value:
        if is_vector(value.type) or self.lanes == 1:
            return value
        return self.build.cast("vector.broadcast", value, self._vector(value.type))

    def store(self, value: Value, buffer: Value, access: Access) -> None:
        if self._is_contiguous(buffer, access):
            self.build.add(Op("vector.store", [self.spread(value), buffer, *self.at(access)]))
            return
        for lane in range(self.lanes):
            self.build.store(self.build.lane(value, lane), buffer, *self.at(access, lane))

    def at(self, access: Access, lane: int = 0) -> list[Value]:
        point = dict(self.point)
        if lane:
            point[self.loop] = self.build.binary("addi", point[self.loop], lane)
        return [
            self.build.affine(axis, {loop: point[loop] for loop in sorted(axis.loops)})
            if axis.plain_loop is None
            else point[axis.plain_loop]
            for axis in access.axes
        ]

    def operand(self, op: Op, position: int, known: Mapping[Value, Value]) -> Value:
        buffer, access = op.operands[position], Generic(op).accesses[position]
        if buffer in known or not buffer.is_shaped:
            return known.get(buffer, buffer)
        if self.lanes == 1 or self.loop not in access.loops:
            return self.build.load(buffer, *self.at(access))
        if self._is_contiguous(buffer, access):
            type = self._vector(buffer.element)
            return self.build.make("vector.load", type, buffer, *self.at(access))
        lanes = range(self.lanes)
        return self.build.pack([self.build.load(buffer, *self.at(access, n)) for n in lanes])

    def _is_contiguous(self, buffer: Value, access: Access) -> bool:
        shaped = buffer.shaped
        if self.lanes == 1 or shaped.element not in (*_LOADABLE, "ui8") or shaped.strides[-1] != 1:
            return False
        steps_by_one = access.stride(shaped, self.loop) == 1
        return steps_by_one and access.axes_along(self.loop) == [shaped.rank - 1]

    def _index(self, loop: int) -> Value:
        if loop != self.loop or self.lanes == 1:
            return self.point[loop]
        steps = self.build.constant(f"dense<{list(range(self.lanes))}>", self._vector("index"))
        return self.build.binary("addi", self.spread(self.point[loop]), steps)

    def _vector(self, element: str) -> str:
        return f"vector<{self.lanes}x{element}>"


def _is_scalar(type: str) -> bool:
    return type in (*_LOADABLE, "index") or is_signless(type)
