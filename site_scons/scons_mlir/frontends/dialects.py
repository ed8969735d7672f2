"""Tells which dialects a file uses, without installing a tool that can read it."""

import mmap
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.frontends.mlir.source import is_bytecode


def mentions(path: Path, in_text: Sequence[bytes], in_bytecode: Sequence[bytes]) -> bool:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            if is_bytecode(text):
                return any(text.find(name) >= 0 for name in in_bytecode)
            return any(_is_in_code(text, word) for word in in_text)
    except (OSError, ValueError):  # the stage `import` will say what is wrong with it
        return False


def _is_in_code(text: mmap.mmap, word: bytes) -> bool:
    """Not only in comments and strings, which a lowered file may keep."""
    position = -1
    while (position := text.find(word, position + 1)) >= 0:
        before = text[text.rfind(b"\n", 0, position) + 1 : position].rpartition(b"\r")[2]
        starts_generic_op = before.endswith(b'"') and not before.rstrip(b'"').endswith(b"(")
        if b"//" not in before and (before.count(b'"') % 2 == 0 or starts_generic_op):
            return True
    return False
