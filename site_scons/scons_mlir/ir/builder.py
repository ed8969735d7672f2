"""Makes new ops. The mlir-opt run that follows every rewrite verifies them."""

from collections.abc import Callable, Mapping, Sequence

from scons_mlir.ir.affine import Affine, write_map
from scons_mlir.ir.model import Block, Op, Value
from scons_mlir.ir.syntax import Attributes, quote, write_dictionary, write_signature
from scons_mlir.ir.types import Extent, Shaped, is_tensor


class Builder:
    """Appends to a list of ops. In the texts it takes, $0, $1, … stand for the operands."""

    def __init__(self, ops: list[Op] | None = None) -> None:
        self.ops = [] if ops is None else ops

    def add(self, op: Op) -> Op:
        self.ops.append(op)
        return op

    def op(self, syntax: str, *operands: Value, types: Sequence[str] = ()) -> Op:
        results = [Value(type) for type in types]
        return self.add(Op(syntax.split()[0], list(operands), results, syntax=syntax))

    def value(self, type: str, syntax: str, *operands: Value) -> Value:
        return self.op(syntax, *operands, types=[type]).result

    def constant(self, literal: int | str, type: str = "index") -> Value:
        value = str(literal) if literal in ("true", "false") else f"{literal} : {type}"
        return self.add(Op("arith.constant", [], [Value(type)], {"value": value})).result

    def index(self, number: Value | int) -> Value:
        return self.constant(number) if isinstance(number, int) else number

    def binary(self, name: str, left: Value, right: Value | int) -> Value:
        if isinstance(right, int):
            right = self.constant(right, left.type)
        return self.add(Op(f"arith.{name}", [left, right], [Value(left.type)])).result

    def compare(self, predicate: str, left: Value, right: Value | int) -> Value:
        if isinstance(right, int):
            right = self.constant(right, left.type)
        return self.value("i1", f"arith.cmpi {predicate}, $0, $1 : {left.type}", left, right)

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        operands = [condition, chosen, otherwise]
        return self.add(Op("arith.select", operands, [Value(chosen.type)])).result

    def cast(self, name: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.add(Op(name, [value], [Value(type)])).result

    def call(self, callee: str, *operands: Value, types: Sequence[str] = ()) -> Op:
        results = [Value(type) for type in types]
        return self.add(Op("func.call", list(operands), results, {"callee": f"@{quote(callee)}"}))

    def open_sizes(self, shaped: Value) -> list[Value]:
        """The sizes that a tensor's or memref's type leaves open."""
        dim = "tensor.dim" if is_tensor(shaped.type) else "memref.dim"
        return [
            self.add(Op(dim, [shaped, self.constant(axis)], [Value("index")])).result
            for axis, size in enumerate(Shaped.of(shaped.type).sizes)
            if size is None
        ]

    def sizes(self, shaped: Value) -> list[Value | int]:
        open_sizes = iter(self.open_sizes(shaped))
        return [next(open_sizes) if n is None else n for n in Shaped.of(shaped.type).sizes]

    def product(self, factors: Sequence[Value | int]) -> Value:
        product = self.constant(1)
        for factor in factors:
            product = self.binary("muli", product, factor)
        return product

    def strided_metadata(self, buffer: Value) -> list[Value]:
        """The base buffer, the offset, the sizes and the strides."""
        shaped = Shaped.of(buffer.type)
        types = [f"memref<{shaped.element}>"] + ["index"] * (1 + 2 * shaped.rank)
        results = [Value(type) for type in types]
        return self.add(Op("memref.extract_strided_metadata", [buffer], results)).results

    def empty(self, type: str, open_sizes: Sequence[Value]) -> Value:
        return self.add(Op("tensor.empty", list(open_sizes), [Value(type)])).result

    def extract(self, tensor: Value, indices: Sequence[Value]) -> Value:
        element = Value(Shaped.of(tensor.type).element)
        return self.add(Op("tensor.extract", [tensor, *indices], [element])).result

    def loop_index(self, loop: int) -> Value:
        return self.add(Op("linalg.index", [], [Value("index")], {"dim": f"{loop} : i64"})).result

    def affine(self, expression: Affine, point: Mapping[int, Value]) -> Value:
        """Its value where the loops have these indices."""
        operands = ", ".join(f"${position}" for position in range(len(point)))
        syntax = f"affine.apply {write_map(list(point), [expression])}({operands})"
        return self.value("index", syntax, *point.values())

    def at_last_turn(self, expression: Affine, extents: Mapping[int, Value | int]) -> Value:
        """Its value where each loop is at its end."""
        loops = sorted(expression.loops)
        lasts = {n: self.binary("subi", self.index(extents[n]), 1) for n in loops}
        return self.affine(expression, lasts)

    def reinterpret(self, base: Value, shaped: Shaped, open_extents: Sequence[Value]) -> Value:
        """A view of a 0-d memref, given the offset, sizes and strides that are left open."""
        placeholders = (f"${position + 1}" for position in range(len(open_extents)))

        def spell(extents: Sequence[Extent]) -> str:
            return ", ".join(next(placeholders) if n is None else str(n) for n in extents)

        return self.value(
            shaped.memref,
            f"memref.reinterpret_cast $0 to offset: [{spell([shaped.offset])}], "
            f"sizes: [{spell(shaped.sizes)}], strides: [{spell(shaped.strides)}] "
            f": {base.type} to {shaped.memref}",
            base,
            *open_extents,
        )

    def require(self, condition: Value, message: str) -> None:
        self.add(Op("cf.assert", [condition], properties={"msg": quote(message)}))

    def loop(
        self,
        start: Value | int,
        end: Value | int,
        step: int,
        body: Callable[["Builder", Value, list[Value]], Sequence[Value]],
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
    properties: Attributes = {
        "sym_name": quote(name),
        "function_type": write_signature(
            (value.type for value in body.arguments),
            (value.type for value in body.ops[-1].operands),
        ),
    }
    if any(argument_attributes):
        properties["arg_attrs"] = f"[{', '.join(map(write_dictionary, argument_attributes))}]"
    return Op("func.func", properties=properties, regions=[[body]])


def declaration(name: str, inputs: Sequence[str], outputs: Sequence[str] = ()) -> Op:
    properties: Attributes = {
        "sym_name": quote(name),
        "sym_visibility": '"private"',
        "function_type": write_signature(inputs, outputs),
    }
    return Op("func.func", properties=properties, regions=[[]])
