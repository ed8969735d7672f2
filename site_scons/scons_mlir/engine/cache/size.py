"""Sizes in bytes, as people write them."""

import os
import re

from scons_mlir.errors import UserError

LIMIT = "SCONS_MLIR_CACHE_SIZE"
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


def size_limit() -> int:
    return parse_size(os.environ.get(LIMIT) or "5G", LIMIT)


def parse_size(text: str, setting: str) -> int:
    spelled = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *([kmgt]?)b?", text.strip().lower())
    if not spelled:
        raise UserError(f"{setting} is '{text}', which is not a size. Write one like 500M or 20G.")
    units = {name.lower(): factor for name, factor in _UNITS.items()}
    return int(float(spelled[1]) * units[spelled[2]])


def format_size(size: int) -> str:
    for name, factor in reversed(_UNITS.items()):
        if name and size >= factor:
            return f"{size / factor:.1f} {name}B"
    return f"{size} B"
