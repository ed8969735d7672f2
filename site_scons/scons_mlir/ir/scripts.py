"""Finds the transform scripts in a file's text, whichever release's syntax they have."""

import re
from collections.abc import Iterator

from scons_mlir.ir.syntax import STRING, without_comments

_OUTERMOST = r"transform\.(?:(?:named_)?sequence|with_pdl_patterns)\b"
_SCRIPT = re.compile(rf'(?:%[\w.$:-]+\s*=\s*)?(?:"{_OUTERMOST}"(?=\()|(?<![\w.@"]){_OUTERMOST})')
_ALIAS = re.compile(r"\s*[#!][\w.$-]+\s*=(?!\s*loc\()")
#: Brackets, and each line end after which an op does not go on.
_MARKS = re.compile(STRING + r"|[(){}]|\n(?!\s*(?:[({:@]|->|attributes\b|failures\b))")


def without_scripts(code: str) -> str:
    """A script need not be parsed to be dropped. It becomes an empty module, of as many lines."""
    if "transform." not in code:
        return code
    *parts, (rest, _) = _parts(code)
    kept = (before + "module {}" + "\n" * script.count("\n") for before, script in parts)
    return "".join([*kept, rest]) if parts else code


def only_scripts(code: str) -> str:
    """In one module, with the file's aliases. Each stays on its line."""
    text, opening = "", "module attributes {transform.with_named_sequence} { "
    for before, script in _parts(code):
        is_first = bool(script) and opening not in text
        lines = (line if is_first and _ALIAS.match(line) else "" for line in before.split("\n"))
        text += "\n".join(lines) + opening * is_first + script
    return f"{text}\n}}\n"


def _parts(code: str) -> Iterator[tuple[str, str]]:
    """Each script, with the text before it. The last has only that text."""
    rest = without_comments(code)
    while script := _SCRIPT.search(rest):
        depth, end = 0, len(rest)
        for mark in _MARKS.finditer(rest, script.end()):
            depth += (mark[0] in "({") - (mark[0] in ")}")
            if depth < 0 or (depth == 0 and mark[0] == "\n"):
                end = mark.start()
                break
        yield rest[: script.start()], rest[script.start() : end]
        rest = rest[end:]
    yield rest, ""
