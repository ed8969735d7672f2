"""The view of a TOSA op, which answers in the same way for every release's form of it."""

import struct

from scons_mlir.errors import UserError
from scons_mlir.ir import Op, Shaped, Value, attributes
from scons_mlir.ir.attributes import CONSTANTS, Elements, constant_value, splat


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
        number = attributes.real(text := self.given[name])
        if number is None:
            raise UserError(f"the {name} of 'tosa.{self.name}' must be a float, and is {text}")
        if attributes.type_of(text) == "f32":  # it has the fewest digits that give it in that type
            (number,) = struct.unpack("f", struct.pack("f", number))
        return float(number)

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
        fields = attributes.parameters(self.given.get("quantization_info"))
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
        count = Shaped.of(attributes.type_of(value)).sizes[0] or 0
        return numbers * count if len(numbers) == 1 else numbers
