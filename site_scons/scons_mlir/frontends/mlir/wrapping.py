"""Removes what files carry around their functions: an inner module, or a transform script."""

import re
from collections.abc import Iterator

from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op
from scons_mlir.ir.syntax import STRING, without_comments

NOT_APPLIED = "the file's own transform script is not applied. To apply it, add transform=yes"

_WRAPPING = re.compile(rb"^  (?:module\b|transform\.)", re.MULTILINE)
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


def has_wrapping(printed: bytes) -> bool:
    return bool(_WRAPPING.search(printed))


def unwrap(module: Module) -> None:
    while True:
        if scripts := [op for op in module.ops if _is_script(op)]:
            module.ops = [op for op in module.ops if op not in scripts]
            module.notes.append(NOT_APPLIED)
        module.root.attributes.pop("transform.with_named_sequence", None)
        inner = [op for op in module.ops if op.name == "builtin.module" and op.regions[0]]
        if module.functions() or not inner:
            return
        if len(module.ops) > 1:
            raise UserError("the file has its functions in several modules. Keep one of them.")
        module.root = inner[0]


def _is_script(op: Op) -> bool:
    if op.name == "builtin.module":
        return all(_is_script(inner) for block in op.blocks() for inner in block.ops)
    return op.name.startswith("transform.")
