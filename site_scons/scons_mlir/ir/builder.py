"""Makes new ops. The mlir-opt run that follows every rewrite verifies them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from scons_mlir.ir.affine import Affine, write_map
from scons_mlir.ir.attributes import DYNAMIC, FLOAT_PREDICATES, PREDICATES, array, constant_integer
from scons_mlir.ir.model import Block, Op, Value
from scons_mlir.ir.number import Number, float_literal
from scons_mlir.ir.syntax import Attributes, quote, write_dictionary
from scons_mlir.ir.types import Shaped, filled_in, is_float, is_vector
from scons_mlir.system.declarations import DeclarationError

_Scalar = Value | Number
#: What stands for an index.
Index = Number | Value | int


class Builder:
    """Appends to a list of ops. In the texts it takes, $0, $1, … stand for the operands."""

    def __init__(self, ops: list[Op] | None = None) -> None:
        self.ops = [] if ops is None else ops

    def add(self, op: Op) -> Op:
        op.operands = _values(op.operands)
        self.ops.append(op)
        return op

    def op(self, syntax: str, *operands: _Scalar, types: Sequence[str] = ()) -> Op:
        results = [Value(type) for type in types]
        self.ops.append(
            op := Op(syntax.split(None, 1)[0], _values(operands), results, syntax=syntax)
        )
        return op

    def value(self, type: str, syntax: str, *operands: _Scalar) -> Value:
        return self.op(syntax, *operands, types=[type]).result

    def make(self, name: str, type: str, *operands: _Scalar, **properties: str | None) -> Value:
        """An op of one result, in the generic form."""
        result = Value(type)
        self.ops.append(Op(name, _values(operands), [result], properties))
        return result

    def constant(self, literal: float | str, type: str = "index") -> Value:
        if is_float(type) and not isinstance(literal, str):
            literal = float_literal(literal, type)
        value = str(literal) if literal in ("true", "false") else f"{literal} : {type}"
        return self.make("arith.constant", type, value=value)

    def index(self, number: Index) -> Value:
        return self.constant(number) if isinstance(number, int) else _values([number])[0]

    def number(self, number: Index) -> Number:
        """For arithmetic with Python's operators. An int is of type index."""
        if isinstance(number, Value) and number.is_shaped:
            raise DeclarationError(f"a Number is a scalar, and this is a {number.type}")
        held = number.held if isinstance(number, Number) else number
        is_index = isinstance(number, Value) and number.type == "index"
        known = constant_integer(number) if isinstance(number, Value) and is_index else None
        return Number(self, held if known is None else known)

    def total(self, factors: Sequence[Index]) -> Number:
        return functools.reduce(operator.mul, factors, Number(self, 1))

    def binary(self, name: str, left: Value, right: Value | int) -> Value:
        right = self.constant(right, left.type) if isinstance(right, int) else right
        return self.make(f"arith.{name}", left.type, left, right)

    def ceil_divide(self, size: Value | int, by: int) -> Value | int:
        return -(-size // by) if isinstance(size, int) else self.binary("ceildivui", size, by)

    def repeat(self, op: Op, *operands: Value) -> Value:
        """The same arithmetic on others, which give the result its type."""
        return self.make(op.name, operands[0].type, *operands, **op.properties)

    def compare(self, predicate: str, left: Value, right: Value | int) -> Value:
        right = self.constant(right, left.type) if isinstance(right, int) else right
        name, known = ("cmpf", FLOAT_PREDICATES) if is_float(left.type) else ("cmpi", PREDICATES)
        number = f"{known.index(predicate)} : i64"
        return self.make(f"arith.{name}", "i1", left, right, predicate=number)

    def select(self, condition: _Scalar, chosen: _Scalar, otherwise: _Scalar) -> Value:
        return self.make("arith.select", chosen.type, condition, chosen, otherwise)

    def cast(self, name: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.make(name, type, value)

    def as_index(self, integer: Value) -> Value:
        return self.cast("arith.index_cast", integer, "index")

    def as_i64(self, index: Index) -> Value:
        return self.cast("arith.index_cast", self.index(index), "i64")

    def load(self, buffer: Value, *indices: Index) -> Value:
        """From a memref or a tensor."""
        name = "tensor.extract" if buffer.is_tensor else "memref.load"
        return self.make(name, buffer.element, buffer, *map(self.index, indices))

    def store(self, value: _Scalar, buffer: Value, *indices: Index) -> None:
        self.add(Op("memref.store", [*_values([value]), buffer, *map(self.index, indices)]))

    def allocate(self, type: str, name: str = "memref.alloc", sizes: Sequence[Value] = ()) -> Value:
        return self.make(name, type, *sizes, operandSegmentSizes=array([len(sizes), 0], "i32"))

    def pack(self, lanes: Sequence[Value]) -> Value:
        """As a vector, unless there is only one."""
        type = f"vector<{len(lanes)}x{lanes[0].type}>"
        return self.make("vector.from_elements", type, *lanes) if lanes[1:] else lanes[0]

    def lane(self, vector: Value, number: int) -> Value:
        """A scalar is the same in all lanes."""
        syntax = f"vector.extract $0[{number}] : {vector.element} from {vector.type}"
        return self.value(vector.element, syntax, vector) if is_vector(vector.type) else vector

    def call(self, callee: str, *operands: _Scalar, types: Sequence[str] = ()) -> Op:
        results, symbol = [Value(type) for type in types], f"@{quote(callee)}"
        return self.add(Op("func.call", _values(operands), results, {"callee": symbol}))

    def open_sizes(self, value: Value) -> list[Value]:
        """The sizes that a tensor's or memref's type leaves open."""
        dim = "tensor.dim" if value.is_tensor else "memref.dim"
        axes = (axis for axis, size in enumerate(value.shaped.sizes) if size is None)
        return [self.make(dim, "index", value, self.constant(axis)) for axis in axes]

    def sizes(self, value: Value) -> list[Value | int]:
        shaped = value.shaped
        return filled_in(shaped.sizes, () if shaped.is_static else self.open_sizes(value))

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
        places = (f"${position + 1}" for position in range(len(open_extents)))
        offset, sizes, strides = (
            ", ".join(map(str, filled_in(extents, places)))
            for extents in ([shaped.offset], shaped.sizes, shaped.strides)
        )
        layout = f"offset: [{offset}], sizes: [{sizes}], strides: [{strides}]"
        syntax = f"memref.reinterpret_cast $0 to {layout} : {base.type} to {shaped.memref}"
        return self.value(shaped.memref, syntax, base, *open_extents)

    def to_tensor(self, buffer: Value, options: str = "restrict") -> Value:
        type = buffer.shaped.tensor
        syntax = f"bufferization.to_tensor $0 {options} : {buffer.type} to {type}"
        return self.value(type, syntax, buffer)

    def to_buffer(self, tensor: Value) -> Value:
        """To be read only."""
        type = tensor.shaped.memref
        syntax = f"bufferization.to_buffer $0 read_only : {tensor.type} to {type}"
        return self.value(type, syntax, tensor)

    def materialize(self, tensor: Value, buffer: Value, options: str = "writable") -> None:
        syntax = f"bufferization.materialize_in_destination $0 in {options} $1"
        self.op(f"{syntax} : ({tensor.type}, {buffer.type}) -> ()", tensor, buffer)

    def require(self, condition: _Scalar, message: str) -> None:
        self.add(Op("cf.assert", _values([condition]), properties={"msg": quote(message)}))

    def loop(
        self, start: Index, end: Index, step: int, body: _LoopBody, carried: Sequence[Value] = ()
    ) -> list[Value]:
        """An scf.for. `body` takes the index and the carried values, and returns their next."""
        inner, values = Builder(self.ops), list(carried)
        with inner.each(start, end, step, values) as index:
            values[:] = _values(body(inner, index.value, list(values)))
        return values

    @contextmanager
    def each(
        self,
        start: Index,
        end: Index,
        step: Index = 1,
        carried: list[Value] | None = None,
        unroll: int = 0,
    ) -> Iterator[Number]:
        """The same as a `with` block, which finds the values in `carried` and leaves their next."""
        carried = [] if carried is None else carried
        operands = [*map(self.index, (start, end, step)), *carried]
        with self._inside("index", *(value.type for value in carried)) as body:
            index, *carried[:] = body.arguments
            yield Number(self, index)
            self.add(Op("scf.yield", carried))
        carried[:] = (Value(value.type) for value in carried)
        loop = self.add(Op("scf.for", operands, list(carried), regions=[[body]]))
        if unroll:
            how = "disable = true" if unroll == 1 else f"count = {unroll} : i32"
            loop.attributes["loop_annotation"] = f"#llvm.loop_annotation<unroll = <{how}>>"

    @contextmanager
    def every(self, *counts: Index) -> Iterator[list[Number]]:
        """The scf.forall that a schedule would make."""
        bounds = [self.number(count) for count in counts]
        given = [bound.value for bound in bounds if bound.known is None]
        with self._inside(*["index"] * len(bounds)) as body:
            yield [Number(self, index) for index in body.arguments]
            self.add(Op("scf.forall.in_parallel", regions=[[Block()]]))
        properties: Attributes = {
            "operandSegmentSizes": array([0, len(given), 0, 0], "i32"),
            "staticLowerBound": array([0] * len(bounds)),
            "staticUpperBound": array([DYNAMIC if n.known is None else n.known for n in bounds]),
            "staticStep": array([1] * len(bounds)),
        }
        self.add(Op("scf.forall", given, [], properties, regions=[[body]]))

    def when(self, condition: _Scalar, ops: Sequence[Op], otherwise: Sequence[Op] = ()) -> None:
        then, other = (Block([], [*branch, Op("scf.yield")]) for branch in (ops, otherwise))
        self.add(Op("scf.if", _values([condition]), regions=[[then], [other] if otherwise else []]))

    @contextmanager
    def only_if(self, condition: _Scalar | None) -> Iterator[None]:
        """None always holds."""
        if condition is None:
            yield
            return
        with self._inside() as body:
            yield
        self.when(condition, body.ops)

    @contextmanager
    def _inside(self, *types: str) -> Iterator[Block]:
        block = Block([Value(type) for type in types])
        outer, self.ops = self.ops, block.ops
        yield block
        self.ops = outer


_LoopBody = Callable[[Builder, Value, list[Value]], Sequence[_Scalar]]


class Body(Builder):
    """Builds a new block, given its arguments or their types."""

    def __init__(self, *arguments: Value | str) -> None:
        super().__init__()
        self.arguments = [Value(each) if isinstance(each, str) else each for each in arguments]
        self.block = Block(self.arguments, self.ops)
        self._attributes: dict[Value, Attributes] = {}

    def parameter(self, type: str, attributes: Attributes | None = None) -> Value:
        self.arguments.append(value := Value(type))
        self._attributes[value] = attributes or {}
        return value

    def buffer(self, shaped: Shaped, attributes: Attributes) -> Value:
        """The parameters that the kernel ABI has for a memref, and their view as that."""
        shaped = shaped.at_offset(0)
        if not shaped.open_extents:
            return self.parameter(shaped.memref, attributes)
        base = self.parameter(f"memref<{shaped.element}>", attributes)
        extents = [self.parameter("index") for _ in range(shaped.open_extents)]
        return self.reinterpret(base, shaped, extents)

    def yielding(self, *values: _Scalar, by: str = "linalg.yield") -> Block:
        self.add(Op(by, _values(values)))
        return self.block

    def function(self, name: str, attributes: Sequence[Attributes] = ()) -> Op:
        """`attributes` are those of its first arguments."""
        given = self._attributes | dict(zip(self.arguments, attributes, strict=False))
        described = [given.get(value, {}) for value in self.arguments]
        return function(name, self.block, described)


def function(name: str, body: Block, argument_attributes: Sequence[Attributes] = ()) -> Op:
    """A body that does not end yet returns nothing."""
    if not any(op.successors or op.name.endswith(".return") for op in body.ops[-1:]):
        body.ops.append(Op("func.return"))
    made = Op("func.func", properties={"sym_name": quote(name)}, regions=[[body]])
    update_signature(made)
    if any(argument_attributes):
        set_argument_attributes(made, argument_attributes)
    return made


def update_signature(function: Op) -> None:
    """To what its body now takes and returns."""
    taken, returned = function.body.arguments, function.regions[0][-1].ops[-1].operands
    function.set_signature((value.type for value in taken), (value.type for value in returned))


def set_argument_attributes(function: Op, attributes: Iterable[Attributes]) -> None:
    function.properties["arg_attrs"] = f"[{', '.join(map(write_dictionary, attributes))}]"


def declaration(name: str, inputs: Sequence[str], outputs: Sequence[str] = ()) -> Op:
    made = Op("func.func", properties={"sym_visibility": quote("private")}, regions=[[]])
    made.symbol = name
    made.set_signature(inputs, outputs)
    return made


def _values(operands: Iterable[_Scalar]) -> list[Value]:
    return [each.value if isinstance(each, Number) else each for each in operands]
