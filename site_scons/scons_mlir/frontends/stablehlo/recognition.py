"""Tells a file of StableHLO, in any of its forms, without installing JAX."""

import mmap
from pathlib import Path

from scons_mlir.frontends.dialects import mentions
from scons_mlir.frontends.mlir.source import BYTECODE

_DIALECTS = (b"stablehlo", b"chlo", b"vhlo", b"sdy")
#: A portable artifact names its producer first, so this is left even of a truncated one.
_PORTABLE = b"StableHLO_v"


def is_stablehlo(path: Path) -> bool:
    in_bytecode = [_PORTABLE, *(b"\0%s\0" % name for name in _DIALECTS)]
    in_text = [name + b"." for name in _DIALECTS]
    return mentions(path, in_text, in_bytecode) or is_serialized_export(path)


def is_serialized_export(path: Path) -> bool:
    """What `Exported.serialize` writes: a FlatBuffer with a portable artifact in it."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start = data.find(BYTECODE) if data[2:4] == b"\0\0" else -1
            return start > 0 and _PORTABLE in data[start : start + 32]
    except (OSError, ValueError):
        return False
