"""What running a transform script needs besides its pass. Every stage is signed with this file."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from scons_mlir.ir.scripts import only_scripts
from scons_mlir.ir.syntax import without_comments
from scons_mlir.stage import Transform

_MAIN = re.compile(
    r"(@__transform_main\s*\(\s*(%[\w.$-]+)\s*:\s*([^\s,){]+)[^,)]*)(,[^)]*)(\)[^{]*\{)"
)
_HANDLE = re.compile(r'(%[\w.$-]+)\s*:\s*(!transform\.op<"([\w.]+)">)')
_LIBRARY = re.compile(r"(\s*[#!].*)*\s*module\s*(@\S+\s*)?attributes\s*\{[^}]*with_named_sequence")
_Step = TypeVar("_Step")


@contextlib.contextmanager
def loadable(passes: Sequence[_Step], copy: Path) -> Iterator[list[_Step | Transform]]:
    """MLIR loads only a file that is one module of scripts, unlike those of its own tests.

    Of any other it gets a copy, with the same lines, which stays if the run fails.
    """
    steps, copies = list[_Step | Transform](passes), list[Path]()
    for position, step in enumerate(steps):
        text = step.path.read_text("utf-8", "replace") if isinstance(step, Transform) else ""
        code = without_comments(text)
        if "named_sequence" in code and ("func.func @" in code or not _LIBRARY.match(code)):
            copies.append(copy.with_suffix(f".{len(copies) + 1}.mlir") if copies else copy)
            copies[-1].write_text(only_scripts(text.removeprefix("\ufeff")), "utf-8")
            steps[position] = Transform(copies[-1])
    yield steps
    for path in copies:
        path.unlink()


def trailing_ops(script: str) -> list[str]:
    """Upstream's tutorial has further arguments of the entry point stand for ops of a name."""
    found = _MAIN.search(without_comments(script))
    return [name for _, _, name in _HANDLE.findall(found[4])] if found else []


def with_handles_bound(script: str) -> str:
    """With a match for each of those arguments. No line moves."""

    def bind(found: re.Match[str]) -> str:
        start, root, type, rest, end = found.groups()
        matches = "".join(
            f' {handle} = transform.structured.match ops{{["{name}"]}} in {root} : ({type}) -> {of}'
            for handle, of, name in _HANDLE.findall(rest)
        )
        return start + "\n" * rest.count("\n") + end + matches

    return _MAIN.sub(bind, without_comments(script))
