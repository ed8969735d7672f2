"""The least and the greatest integer in a linalg op's body, and in the tensors that it reads."""

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.ranges import Bounder, Bounds
from scons_mlir.ir import Value, attributes
from scons_mlir.ir.tensors import VIEWS
from scons_mlir.ir.types import bit_width, is_signless

_DEEPEST = 32  # ops


class BitBounder(Bounder):
    """Also follows the ops that take fields out of words."""

    def _of(self, value: Value, depth: int = 0) -> Bounds:
        known, op = super()._of(value, depth), value.producer
        name = op.name.removeprefix("arith.") if op else ""
        if not op or name not in ("extui", "ori", "shli", "shrui", "shrsi"):
            return known
        (low, high), *rest = (self.of(each, depth + 1) for each in op.operands)
        if low < 0 and name in ("extui", "shrui"):
            low, high = 0, 2 ** bit_width(op.operands[0].type) - 1
        least, most = rest[0] if rest else (0, 0)
        if name == "ori":
            found = (0, 2 ** max(high, most).bit_length() - 1) if min(low, least) >= 0 else known
        elif least != most or not 0 <= least < bit_width(value.type):
            return known
        else:
            found = (
                (low << least, high << least) if name == "shli" else (low >> least, high >> least)
            )
        return found if known[0] <= found[0] and found[1] <= known[1] else known


class ElementBounder(BitBounder):
    """Also follows an element back through the maps, views and pads that made its tensor."""

    def __init__(self, generic: Generic) -> None:
        super().__init__()
        self._inputs: dict[Value, Value] = {}
        self._enter(generic)

    def _enter(self, generic: Generic) -> None:
        self._inputs |= zip(generic.op.body.arguments, generic.inputs, strict=False)

    def _of(self, value: Value, depth: int = 0) -> Bounds:
        element = value.element if value.is_shaped else value.type
        if depth < _DEEPEST and is_signless(element) and (origins := self._origins(value)):
            found = [self.of(origin, depth + 1) for origin in origins]
            return min(low for low, _ in found), max(high for _, high in found)
        if not value.is_shaped:
            return super()._of(value, depth)
        if bit_width(element) > 1 and is_signless(element) and (number := attributes.splat(value)):
            return int(number), int(number)
        return super()._of(Value(element))

    def _origins(self, value: Value) -> list[Value]:
        """What it, or each of its elements, is a copy of."""
        if value in self._inputs:
            return [self._inputs[value]]
        if op := value.made_by(*VIEWS, "tensor.cast", "tensor.extract"):
            return op.operands[:1]
        if op := value.made_by("tensor.insert_slice"):
            return [each for each in op.operands[:2] if not each.made_by("tensor.empty")]
        if generic := as_map(value.producer):
            self._enter(generic)
            return generic.op.body.ops[-1].operands
        return []
