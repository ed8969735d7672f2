"""The files of a build: their text, and the ops in them."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

#: A line may hold a whole weight or a GPU binary.
_LONGEST_LINE = 2000
_OP = re.compile(
    r'^ *(?:%[-\w.$%:, ]* = )?(?:"?([a-z_]\w*\.[\w.]+)|(module|return|call))(?![\w.:])', re.M
)
_UNQUALIFIED = {"module": "builtin.module", "return": "func.return", "call": "func.call"}


@dataclass(frozen=True)
class Step:
    """A stage, or a source file, or the link."""

    name: str
    path: Path
    #: The positions of the earlier steps that it reads.
    inputs: Sequence[int] = ()
    #: Its passes or its command.
    work: Sequence[str] = ()
    toolchains: Sequence[str] = ()
    seconds: float | None = None
    cached: bool = False

    @cached_property
    def text(self) -> str | None:
        """With long lines cut short. None for a binary file."""
        with self.path.open("rb") as file:
            if b"\0" in file.read(4096):
                return None
            file.seek(0)
            return "".join(map(_shorten, file))

    @property
    def mlir(self) -> str:
        return (self.text or "") if self.path.suffix == ".mlir" else ""

    def count_ops(self) -> dict[str, int]:
        found = _OP.findall(self.mlir)
        return dict(Counter(name or _UNQUALIFIED[short] for name, short in found).most_common())


def _shorten(line: bytes) -> str:
    """Both ends stay, as types and attributes come last. The digest lets a difference show."""
    if len(line) > _LONGEST_LINE:
        half = _LONGEST_LINE // 2
        gap = f" … {len(line) - 2 * half:,} bytes, {hashlib.sha256(line).hexdigest()[:8]} … "
        line = line[:half] + gap.encode() + line[-half:]
    return line.decode(errors="replace")
