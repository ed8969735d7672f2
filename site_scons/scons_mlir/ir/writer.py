"""Writes ops as text for mlir-opt. Equal ops give equal text, whatever their values were called."""

import re

from scons_mlir.ir.model import Block, Op, Value
from scons_mlir.ir.syntax import STRING, write_dictionary, write_signature

_PLACEHOLDER = re.compile(STRING + r"|\$(\d+)")


def write(op: Op) -> str:
    writer = _Writer()
    writer.write(op)
    return "".join(writer.pieces)


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.numbers: dict[Value | Block, int] = {}

    def number(self, thing: Value | Block) -> int:
        return self.numbers.setdefault(thing, len(self.numbers))

    def write(self, op: Op) -> None:
        emit = self.pieces.append
        operands = [f"%{self.number(value)}" for value in op.operands]
        if op.results:
            emit(", ".join(f"%{self.number(value)}" for value in op.results) + " = ")
        if op.syntax is not None:
            emit(_PLACEHOLDER.sub(lambda m: operands[int(m[1])] if m[1] else m[0], op.syntax))
            emit("\n")
            return
        emit(f'"{op.name}"({", ".join(operands)})')
        if op.successors:
            emit(f"[{', '.join(f'^bb{self.number(block)}' for block in op.successors)}]")
        if op.properties:
            emit(f" <{write_dictionary(op.properties)}>")
        for position, region in enumerate(op.regions):
            emit("}, {\n" if position else " ({\n")
            for block in region:
                self.write_block(block)
        if op.regions:
            emit("})")
        if op.attributes:
            emit(f" {write_dictionary(op.attributes)}")
        types = write_signature((v.type for v in op.operands), (v.type for v in op.results))
        emit(f" : {types}\n")

    def write_block(self, block: Block) -> None:
        arguments = ", ".join(f"%{self.number(value)}: {value.type}" for value in block.arguments)
        self.pieces.append(f"^bb{self.number(block)}({arguments}):\n")
        for op in block.ops:
            self.write(op)
