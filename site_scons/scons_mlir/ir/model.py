"""Operations, blocks and values. Types and attributes stay text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scons_mlir.ir.syntax import Attributes, quote, read_signature, unquote, write_signature
from scons_mlir.ir.types import Shaped, element_of


@dataclass(eq=False, slots=True)
class Value:
    type: str
    #: None for a block's argument.
    producer: Op | None = field(default=None, repr=False)

    @property
    def is_tensor(self) -> bool:
        return self.type.startswith("tensor<")

    @property
    def is_memref(self) -> bool:
        return self.type.startswith("memref<")

    @property
    def is_shaped(self) -> bool:
        return self.type.startswith(("tensor<", "memref<"))

    @property
    def shaped(self) -> Shaped:
        return Shaped.of(self.type)

    @property
    def element(self) -> str:
        return element_of(self.type)

    def made_by(self, *names: str) -> Op | None:
        return self.producer if self.producer and self.producer.name in names else None

    def behind(self, *names: str) -> Value:
        """What a chain of such ops, perhaps an empty one, starts from."""
        value = self
        while op := value.made_by(*names):
            value = op.operands[0]
        return value


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Op:
    name: str
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    properties: Attributes = field(default_factory=dict)
    attributes: Attributes = field(default_factory=dict)
    regions: list[list[Block]] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    #: For an op given in its custom syntax: the text, with $0, $1, … for the operands.
    syntax: str | None = None

    def __post_init__(self) -> None:
        for result in self.results:
            result.producer = self

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    @property
    def values(self) -> list[Value]:
        return [*self.operands, *self.results]

    @property
    def defined(self) -> list[Value]:
        """Its results, and the arguments of its own blocks."""
        values = self.results.copy()
        for region in self.regions:
            for block in region:
                values += block.arguments
        return values

    @property
    def symbol(self) -> str:
        return self.string("sym_name")

    @symbol.setter
    def symbol(self, name: str) -> None:
        self.properties["sym_name"] = quote(name)

    @property
    def callee(self) -> str:
        """Empty unless it is a call."""
        return unquote(self.properties.get("callee"))

    @property
    def signature(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The types that a function takes and returns."""
        return read_signature(self.properties["function_type"] or "")

    def set_signature(self, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        self.properties["function_type"] = write_signature(inputs, outputs)

    def string(self, name: str) -> str:
        """The text of a property or an attribute that is a string or a symbol. Empty if absent."""
        return unquote(self.properties.get(name) or self.attributes.get(name))

    def blocks(self) -> Iterator[Block]:
        for region in self.regions:
            yield from region

    def named(self, *names: str) -> list[Op]:
        """Those of this op and all within it that have one of these names."""
        return [op for op in self.flattened() if op.name in names]

    def walk(self) -> Iterator[Op]:
        """This op and all within it, each before what it contains."""
        yield self
        for region in self.regions:
            for block in region:
                for op in block.ops:
                    if op.regions:
                        yield from op.walk()
                    else:
                        yield op

    def flattened(self) -> list[Op]:
        """What `walk` gives if nothing is edited on the way, and faster."""
        ops = [self]
        _gather(self, ops)
        return ops

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        """Replaces uses, here and within."""
        is_untouched = replacements.keys().isdisjoint
        for op in self.flattened() if replacements else ():
            if not is_untouched(op.operands):
                op.operands = [replacements.get(value, value) for value in op.operands]

    def captures(self) -> list[Value]:
        """The values from outside that this op and those within it use, in order of use."""
        used: list[Value] = []
        defined: set[Value] = set()
        for op in self.flattened():
            used += op.operands
            defined.update(op.defined if op.regions else op.results)
        return [value for value in dict.fromkeys(used) if value not in defined]

    def clone(self, mapping: dict[Value, Value] | None = None) -> Op:
        """A deep copy. `mapping` renames operands, and gains the copy's values."""
        mapping = {} if mapping is None else mapping

        def renew(values: Sequence[Value]) -> list[Value]:
            new = [Value(value.type) for value in values]
            mapping.update(zip(values, new, strict=True))
            return new

        def copy(op: Op, blocks: dict[Block, Block]) -> Op:
            operands = [mapping.get(value, value) for value in op.operands]
            for block in op.blocks():
                blocks[block] = Block(renew(block.arguments))
            for block in op.blocks():
                blocks[block].ops = [copy(inner, blocks) for inner in block.ops]
            return Op(
                op.name,
                operands,
                renew(op.results),
                dict(op.properties),
                dict(op.attributes),
                [[blocks[block] for block in region] for region in op.regions],
                [blocks.get(block, block) for block in op.successors],
                op.syntax,
            )

        return copy(self, {})


@dataclass(eq=False)
class Module:
    """A whole file."""

    root: Op
    #: The `{-# … #-}` section, as it was read.
    resources: str = ""
    #: What a rewrite has to tell the user.
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def of(ops: Iterable[Op], name: str = "") -> Module:
        root = Op("builtin.module", regions=[[Block([], list(ops))]])
        root.properties |= {"sym_name": quote(name)} if name else {}
        return Module(root)

    @property
    def ops(self) -> list[Op]:
        return self.root.body.ops

    @ops.setter
    def ops(self, ops: list[Op]) -> None:
        self.root.body.ops = ops

    def walk(self) -> Iterator[Op]:
        return self.root.walk()

    def functions(self) -> list[Op]:
        """The top-level functions that have a body."""
        return [op for op in self.ops if op.name == "func.func" and op.regions and op.regions[0]]

    def discard(self) -> None:
        """Once its ops are no longer needed. The cycle collector is slow to free them."""
        for op in self.root.flattened():
            op.results.clear()

    def __str__(self) -> str:
        from scons_mlir.ir.writer import write_file

        return write_file(self.root) + self.resources


def users_in(root: Op) -> defaultdict[Value, list[Op]]:
    """The ops that use each value, once for each use."""
    users = defaultdict(list)
    for op in root.flattened():
        for value in op.operands:
            users[value].append(op)
    return users


def _gather(owner: Op, ops: list[Op]) -> None:
    for region in owner.regions:
        for block in region:
            for op in block.ops:
                ops.append(op)
                if op.regions:
                    _gather(op, ops)
