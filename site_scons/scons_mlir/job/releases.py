"""Every difference between the releases of MLIR that `new` may be.

Stages, rewrites and schedules are written for 21, which 22 takes as they are. 20 gets their names
respelled, and goes without those of their steps that only make the code faster.
"""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from scons_mlir.errors import UserError
from scons_mlir.stage import Transform

#: The shipped pin is the one that stages are written for.
EARLIEST, SHIPPED, LATEST = 20, 21, 22

_Text = TypeVar("_Text", bound=Path | bytes)

#: Ops by their name in 21, with that in 20.
_RENAMED = {
    b"bufferization.to_buffer": b"bufferization.to_memref",
    b"linalg.pack": b"tensor.pack",
    b"linalg.unpack": b"tensor.unpack",
    b"nvvm.convert.float.to.tf32": b"nvvm.cvt.float.to.tf32",
}
#: 20 lacks these, and is right without them.
_LATER_OPTIONS = re.compile(r"\buse-vector-alignment(=\w+)?")
_LATER_PATTERNS = re.compile(
    rb"\btransform\.apply_patterns\.(vector\.sink_(mem_)?ops|tensor\.bubble_up_extract_slice)\b"
)


def major(version: str) -> int | None:
    found = re.match(r"\d+", version)
    return int(found[0]) if found else None


def is_later(version: str) -> bool:
    return (major(version) or 0) > SHIPPED


@contextlib.contextmanager
def spelled_for(
    version: str, text: Path | bytes, passes: Sequence[str | Transform]
) -> Iterator[tuple[Path | bytes, Sequence[str | Transform]]]:
    """What to give that release's mlir-opt in place of this text and these passes."""
    if major(version) != 20:
        yield text, passes
        return
    with tempfile.TemporaryDirectory() as folder:
        steps: list[str | Transform] = []
        for position, step in enumerate(passes):
            if isinstance(step, str):
                step = _LATER_OPTIONS.sub("", step).replace("{}", "")
            elif isinstance(script := _as_20(step.path), bytes):
                step = Transform(Path(folder, f"{position}-{step.path.name}"))
                step.path.write_bytes(script)
            steps.append(step)
        try:
            yield _as_20(text), steps
        except UserError as error:
            if not re.search(r"mlir-opt died.*memref.*ExpandShapeOp", str(error), re.DOTALL):
                raise
            raise UserError(
                "MLIR 20 crashes on a reshape that splits one axis into several of open size. "
                "Fix all of those sizes but one, or pin MLIR 21 as toolchain 'new'."
            ) from None


def as_latest(text: _Text, version: str) -> _Text | bytes:
    """What 20 may have printed, for the rewrites or the passes of a stage of this release."""
    if (major(version) or 0) < EARLIEST:
        return text
    return _replaced(text, {old: new for new, old in _RENAMED.items()})


def _as_20(text: Path | bytes) -> Path | bytes:
    content = text if isinstance(text, bytes) else text.read_bytes()
    changed = _LATER_PATTERNS.sub(b"", content)
    return _replaced(text if changed == content else changed, _RENAMED)


def _replaced(text: _Text, names: dict[bytes, bytes]) -> _Text | bytes:
    """A file that needs no change stays a file, which a diagnostic can name."""
    content = text if isinstance(text, bytes) else text.read_bytes()
    if not any(name in content for name in names):
        return text
    ops = rb"(?<![\w.@%%$])(%b)\b" % b"|".join(map(re.escape, names))
    return re.sub(ops, lambda op: names[op[0]], content)
