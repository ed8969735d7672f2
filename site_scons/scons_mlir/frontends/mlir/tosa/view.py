"""The view of a TOSA op, which answers in the same way for every release's form of it."""

import struct

from scons_mlir.errors import UserError
from scons_mlir.ir import Op, Shaped, Value, attributes
from scons_mlir.ir.attributes import Elements
from scons_mlir.ir.syntax import read_dictionary

CONSTANTS = ("arith.constant", "tosa.const")

_STRUCT_CODES = {"f16": "e", "f32": "f", "f64": "d"}


class Operator:
    def __init__(self, op: Op) -> None:
        self.name = op.name.removeprefix("tosa.")
        self.operands = op.operands
        self.given = op.attributes | op.properties
        #: The types of the first result and the first operand.
        self.result = op.results[0].shaped
        self.input = op.operands[0].shaped

    def integer(self, name: str) -> int:
        return attributes.integer(self.given[name])

    def integers(self, name: str) -> list[int]:
        return attributes.integers(self.given.get(name))

    def flag(self, name: str) -> bool:
        return self.given.get(name) == "true"

    def case(self, name: str) -> str:
        """Of an enum, which up to 21 is a string."""
        text = self.given.get(name, '""')
        return attributes.case(text) if attributes.kind(text) else str(attributes.read(text))

    def real(self, name: str) -> float:
        digits, _, type = (self.given[name] or "").partition(" : ")
        if attributes.is_bits(digits):
            digits, type = (f"{digits}0000", "f32") if type == "bf16" else (digits, type)
            return float(struct.unpack(f">{_STRUCT_CODES[type]}", bytes.fromhex(digits[2:]))[0])
        number = float(digits)  # the shortest that gives the value in the attribute's own type
        return float(struct.unpack("f", struct.pack("f", number))[0]) if type == "f32" else number

    @property
    def ignores_nan(self) -> bool:
        return self.case("nan_mode") == "IGNORE"

    def parameter(self, position: int, name: str) -> Value | int:
        """A zero point or a shift: an operand of one element since 21, and an attribute before."""
        if position < len(self.operands):
            is_zero = splat(self.operands[position]) == "0"
            return 0 if is_zero else self.operands[position]
        if name in self.given:
            return self.integer(name)
        info = self.given.get("quantization_info") or "<>"
        fields, _ = read_dictionary(info, info.index("<"))
        return attributes.integer(fields.get(name, "0"))

    def numbers(self, position: int, name: str) -> list[int]:
        """A list of numbers, which is an attribute in some releases and an operand in others."""
        if position >= len(self.operands):
            return self.integers(name)
        if not (constant := self.operands[position].made_by("tosa.const_shape", *CONSTANTS)):
            raise UserError(f"the {name} of 'tosa.{self.name}' must be a constant. Fold it first.")
        value = constant_value(constant)
        elements = Elements.of(value)
        numbers = attributes.integers(elements.literals if elements else None)
        count = Shaped.of(value.partition(" : ")[2]).sizes[0] or 0
        return numbers * count if len(numbers) == 1 else numbers


def constant_value(constant: Op) -> str:
    given = constant.attributes | constant.properties
    return given.get("values") or given["value"] or ""


def splat(tensor: Value) -> str | None:
    constant = tensor.made_by(*CONSTANTS)
    elements = Elements.of(constant_value(constant)) if constant else None
    return elements.splat if elements else None
