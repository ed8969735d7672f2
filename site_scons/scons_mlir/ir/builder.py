"""Makes new ops. The mlir-opt run that follows every rewrite verifies them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from scons_mlir.ir.affine import Affine, write_map
from scons_mlir.ir.attributes import FLOAT_PREDICATES, PREDICATES, constant_integer
from scons_mlir.ir.model import Block, Op, Value
from scons_mlir.ir.number import Number, float_literal
from scons_mlir.ir.syntax import Attributes, quote, write_dictionary, write_signature
from scons_mlir.ir.types import Extent, Shaped, filled_in, is_float
from scons_mlir.system.declarations import DeclarationError


class Builder:
    """Appends to a list of ops. In the texts it takes, $0, $1, … stand for the operands."""

    def __init__(self, ops: list[Op] | None = None) -> None:
        self.ops = [] if ops is None else ops

    def add(self, op: Op) -> Op:
        if any(isinstance(operand, Number) for operand in op.operands):
            op.operands = [v.value if isinstance(v, Number) else v for v in op.operands]
        self.ops.append(op)
        return op

    def op(self, syntax: str, *operands: Value, types: Sequence[str] = ()) -> Op:
        results = [Value(type) for type in types]
        return self.add(Op(syntax.split()[0], list(operands), results, syntax=syntax))

    def value(self, type: str, syntax: str, *operands: Value) -> Value:
        return self.op(syntax, *operands, types=[type]).result

    def make(self, name: str, type: str, *operands: Value, **properties: str | None) -> Value:
        """An op of one result, in the generic form."""
        return self.add(Op(name, list(operands), [Value(type)], properties)).result

    def constant(self, literal: float | str, type: str = "index") -> Value:
        if is_float(type) and not isinstance(literal, str):
            literal = float_literal(literal, type)
        value = str(literal) if literal in ("true", "false") else f"{literal} : {type}"
        return self.make("arith.constant", type, value=value)

    def index(self, number: Value | int) -> Value:
        return self.constant(number) if isinstance(number, int) else number

    def number(self, number: Number | Value | int) -> Number:
        """For arithmetic with Python's operators. An int is of type index."""
        if isinstance(number, Value) and number.is_shaped:
            raise DeclarationError(f"a Number is a scalar, and this is a {number.type}")
        held = number.held if isinstance(number, Number) else number
        is_index = isinstance(number, Value) and number.type == "index"
        known = constant_integer(number) if isinstance(number, Value) and is_index else None
        return Number(self, held if known is None else known)

    def total(self, factors: Sequence[Number | Value | int]) -> Number:
        return functools.reduce(operator.mul, factors, Number(self, 1))

    def binary(self, name: str, left: Value, right: Value | int) -> Value:
        right = self.constant(right, left.type) if isinstance(right, int) else right
        return self.make(f"arith.{name}", left.type, left, right)

    def compare(self, predicate: str, left: Value, right: Value | int) -> Value:
        right = self.constant(right, left.type) if isinstance(right, int) else right
        name, known = ("cmpf", FLOAT_PREDICATES) if is_float(left.type) else ("cmpi", PREDICATES)
        number = f"{known.index(predicate)} : i64"
        return self.make(f"arith.{name}", "i1", left, right, predicate=number)

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        return self.make("arith.select", chosen.type, condition, chosen, otherwise)

    def cast(self, name: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.make(name, type, value)

    def load(self, buffer: Value, *indices: Value) -> Value:
        """From a memref or a tensor."""
        name = "tensor.extract" if buffer.is_tensor else "memref.load"
        return self.make(name, buffer.element, buffer, *indices)

    def store(self, value: Value, buffer: Value, *indices: Value) -> None:
        self.add(Op("memref.store", [value, buffer, *indices]))

    def allocate(self, type: str, name: str = "memref.alloc") -> Value:
        return self.value(type, f"{name}() : {type}")

    def call(self, callee: str, *operands: Value, types: Sequence[str] = ()) -> Op:
        results = [Value(type) for type in types]
        return self.add(Op("func.call", list(operands), results, {"callee": f"@{quote(callee)}"}))

    def open_sizes(self, shaped: Value) -> list[Value]:
        """The sizes that a tensor's or memref's type leaves open."""
        dim = "tensor.dim" if shaped.is_tensor else "memref.dim"
        return [
            self.make(dim, "index", shaped, self.constant(axis))
            for axis, size in enumerate(shaped.shaped.sizes)
            if size is None
        ]

    def sizes(self, shaped: Value) -> list[Value | int]:
        return filled_in(shaped.shaped.sizes, self.open_sizes(shaped))

    def product(self, factors: Sequence[Value | int]) -> Value:
        product = self.constant(1)
        for factor in factors:
            product = self.binary("muli", product, factor)
        return product

    def strided_metadata(self, buffer: Value) -> list[Value]:
        """The base buffer, the offset, the sizes and the strides."""
        shaped = buffer.shaped
        types = [f"memref<{shaped.element}>"] + ["index"] * (1 + 2 * shaped.rank)
        results = [Value(type) for type in types]
        return self.add(Op("memref.extract_strided_metadata", [buffer], results)).results

    def open_extents(self, buffer: Value) -> list[Value]:
        """The sizes and strides that its type leaves open, which the kernel ABI passes."""
        shaped = buffer.shaped
        pairs = zip(self.strided_metadata(buffer)[2:], shaped.sizes + shaped.strides, strict=True)
        return [extent for extent, known in pairs if known is None]

    def empty(self, type: str, open_sizes: Sequence[Value]) -> Value:
        return self.make("tensor.empty", type, *open_sizes)

    def loop_index(self, loop: int) -> Value:
        return self.make("linalg.index", "index", dim=f"{loop} : i64")

    def affine(self, expression: Affine, point: Mapping[int, Value]) -> Value:
        """Its value where the loops have these indices."""
        map = write_map(list(point), [expression])
        return self.make("affine.apply", "index", *point.values(), map=map)

    def at_last_turn(self, expression: Affine, extents: Mapping[int, Value | int]) -> Value:
        """Its value where each loop is at its end."""
        loops = sorted(expression.loops)
        lasts = {n: self.binary("subi", self.index(extents[n]), 1) for n in loops}
        return self.affine(expression, lasts)

    def reinterpret(self, base: Value, shaped: Shaped, open_extents: Sequence[Value]) -> Value:
        """A view of a 0-d memref, given the offset, sizes and strides that are left open."""
        placeholders = (f"${position + 1}" for position in range(len(open_extents)))

        def spell(extents: Sequence[Extent]) -> str:
            return ", ".join(map(str, filled_in(extents, placeholders)))

        return self.value(
            shaped.memref,
            f"memref.reinterpret_cast $0 to offset: [{spell([shaped.offset])}], "
            f"sizes: [{spell(shaped.sizes)}], strides: [{spell(shaped.strides)}] "
            f": {base.type} to {shaped.memref}",
            base,
            *open_extents,
        )

    def to_tensor(self, buffer: Value, options: str = "restrict") -> Value:
        type = buffer.shaped.tensor
        syntax = f"bufferization.to_tensor $0 {options} : {buffer.type} to {type}"
        return self.value(type, syntax, buffer)

    def materialize(self, tensor: Value, buffer: Value, options: str = "writable") -> None:
        syntax = f"bufferization.materialize_in_destination $0 in {options} $1"
        self.op(f"{syntax} : ({tensor.type}, {buffer.type}) -> ()", tensor, buffer)

    def require(self, condition: Value, message: str) -> None:
        self.add(Op("cf.assert", [condition], properties={"msg": quote(message)}))

    def loop(
        self,
        start: Value | int,
        end: Value | int,
        step: int,
        body: Callable[[Builder, Value, list[Value]], Sequence[Value]],
        carried: Sequence[Value] = (),
    ) -> list[Value]:
        """An scf.for. `body` takes the index and the carried values, and returns their next."""
        index, *current = (Value(type) for type in ["index", *(v.type for v in carried)])
        inner = Builder()
        inner.add(Op("scf.yield", list(body(inner, index, current))))
        bounds = [self.index(start), self.index(end), self.constant(step)]
        results = [Value(value.type) for value in carried]
        block = Block([index, *current], inner.ops)
        self.add(Op("scf.for", [*bounds, *carried], list(results), regions=[[block]]))
        return results

    def when(self, condition: Value, ops: Sequence[Op], otherwise: Sequence[Op] = ()) -> None:
        then, other = (Block([], [*branch, Op("scf.yield")]) for branch in (ops, otherwise))
        self.add(Op("scf.if", [condition], regions=[[then], [other] if otherwise else []]))


def function(name: str, body: Block, argument_attributes: Sequence[Attributes] = ()) -> Op:
    """A body that does not end yet returns nothing."""
    if not any(op.successors or op.name.endswith(".return") for op in body.ops[-1:]):
        body.ops.append(Op("func.return"))
    properties: Attributes = {
        "sym_name": quote(name),
        "function_type": write_signature(
            (value.type for value in body.arguments),
            (value.type for value in body.ops[-1].operands),
        ),
    }
    made = Op("func.func", properties=properties, regions=[[body]])
    if any(argument_attributes):
        set_argument_attributes(made, argument_attributes)
    return made


def set_argument_attributes(function: Op, attributes: Iterable[Attributes]) -> None:
    function.properties["arg_attrs"] = f"[{', '.join(map(write_dictionary, attributes))}]"


def declaration(name: str, inputs: Sequence[str], outputs: Sequence[str] = ()) -> Op:
    properties: Attributes = {
        "sym_name": quote(name),
        "sym_visibility": '"private"',
        "function_type": write_signature(inputs, outputs),
    }
    return Op("func.func", properties=properties, regions=[[]])
