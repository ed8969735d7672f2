"""A sparse tensor's encoding."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from scons_mlir.ir.attributes import integer
from scons_mlir.ir.syntax import items, read_dictionary

_LEVEL = re.compile(r"d(\d+) : (\w+)(\(.*\))?")
_MAP = re.compile(r"\(d\d+(?:, d\d+)*\) -> (\(.*\))")


class Level(NamedTuple):
    axis: int
    format: str
    properties: list[str]


@dataclass(frozen=True)
class SparseEncoding:
    levels: list[Level]
    #: 0 for `index`.
    position_bits: int
    coordinate_bits: int

    @staticmethod
    def of(attribute: str) -> SparseEncoding | None:
        """None unless each level is one whole axis: no blocks, and no slices."""
        fields = read_dictionary(attribute, attribute.index("{"))[0] if "{" in attribute else {}
        if not (map := _MAP.fullmatch(fields.get("map") or "")):
            return None
        found = [_LEVEL.fullmatch(level) for level in items(map[1])]
        levels = [Level(int(f[1]), f[2], items(f[3])) for f in found if f]
        widths = (integer(fields.get(name, "0")) for name in ("posWidth", "crdWidth"))
        return SparseEncoding(levels, *widths) if len(levels) == len(found) else None
