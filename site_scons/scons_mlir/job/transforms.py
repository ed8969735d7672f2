"""What running a transform script needs besides its pass. Every stage is signed with this file."""

import re

from scons_mlir.ir.syntax import without_comments

_MAIN = re.compile(
    r"(@__transform_main\s*\(\s*(%[\w.$-]+)\s*:\s*([^\s,){]+)[^,)]*)(,[^)]*)(\)[^{]*\{)"
)
_HANDLE = re.compile(r'(%[\w.$-]+)\s*:\s*(!transform\.op<"([\w.]+)">)')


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
