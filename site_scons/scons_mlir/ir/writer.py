"""Writes ops as text for mlir-opt. Equal ops give equal text, whatever their values were called."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable

from scons_mlir.ir.model import Block, Op, Value
from scons_mlir.ir.syntax import STRING, Attributes, write_dictionary

_PLACEHOLDER = re.compile(STRING + r"|\$(\d+)")
#: mlir-opt is slow to parse these, and a model has few distinct ones.
_WORTH_AN_ALIAS = ("indexing_maps", "iterator_types", "operandSegmentSizes", "fastmath")


def write(op: Op) -> str:
    writer = _Writer(write_dictionary)
    writer.write([op])
    return "".join(writer.pieces)


def write_file(root: Op) -> str:
    """With aliases, which only the top of a file can have."""
    aliases = defaultdict[str | None, str](map("#a{}".format, itertools.count()).__next__)

    def with_aliases(entries: Attributes) -> str:
        short = {name: aliases[entries[name]] for name in _WORTH_AN_ALIAS if entries.get(name)}
        return write_dictionary(entries | short)

    writer = _Writer(with_aliases)
    writer.write([root])
    return "".join([*(f"{alias} = {text}\n" for text, alias in aliases.items()), *writer.pieces])


class _Writer:
    def __init__(self, write_properties: Callable[[Attributes], str]) -> None:
        self.pieces: list[str] = []
        names = defaultdict[Value | Block, str](map("%{}".format, itertools.count()).__next__)
        self.name = names.__getitem__
        self.write_properties = write_properties
        self.properties: dict[tuple[tuple[str, str | None], ...], str] = {(): ""}

    def write(self, ops: list[Op]) -> None:
        emit, name, known = self.pieces.append, self.name, self.properties
        for op in ops:
            if op.syntax is not None:
                self._write_custom(op, op.syntax)
                continue
            operands, taken = self._list(op.operands)
            results, made = self._list(op.results)
            head = f'{results} = "{op.name}"({operands})' if made else f'"{op.name}"({operands})'
            if op.successors:
                head += f"[{', '.join(f'^bb{name(block)[1:]}' for block in op.successors)}]"
            if (properties := known.get(key := tuple(op.properties.items()))) is None:
                properties = known[key] = f" <{self.write_properties(op.properties)}>"
            attributes = f" {write_dictionary(op.attributes)}" if op.attributes else ""
            if op.regions:
                emit(head + properties)
                self._write_regions(op.regions)
                head, properties = "})", ""
            emit(f"{head}{properties}{attributes} : ({taken}) -> ({made})\n")

    def _list(self, values: list[Value]) -> tuple[str, str]:
        """Their names, and their types."""
        if len(values) == 1:
            return self.name(values[0]), values[0].type
        if not values:
            return "", ""
        return ", ".join(map(self.name, values)), ", ".join([value.type for value in values])

    def _write_custom(self, op: Op, syntax: str) -> None:
        operands, results = list(map(self.name, op.operands)), self._list(op.results)[0]
        text = _PLACEHOLDER.sub(lambda m: operands[int(m[1])] if m[1] else m[0], syntax)
        self.pieces.append(f"{results} = {text}\n" if results else f"{text}\n")

    def _write_regions(self, regions: list[list[Block]]) -> None:
        emit, name = self.pieces.append, self.name
        for position, region in enumerate(regions):
            emit("}, {\n" if position else " ({\n")
            for block in region:
                arguments = ", ".join([f"{name(value)}: {value.type}" for value in block.arguments])
                emit(f"^bb{name(block)[1:]}({arguments}):\n")
                self.write(block.ops)
