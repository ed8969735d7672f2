"""The types of the SPIR-V dialect that passes look into."""

from __future__ import annotations

import re
from dataclasses import dataclass

from scons_mlir.ir.model import Op
from scons_mlir.ir.types import parts_of


@dataclass(frozen=True)
class Pointer:
    pointee: str
    storage: str

    @staticmethod
    def of(variable: Op) -> Pointer:
        return Pointer(*parts_of(variable.properties["type"] or "")[1])

    @property
    def array(self) -> tuple[int, str]:
        """The length and the element type of the one array that it points to, or into."""
        ((count, element),) = re.findall(r"array<(\d+) x (\w+)", self.pointee)
        return int(count), element
