"""The `keep` and `drop` patterns that choose a toolchain's files."""

import re
from collections.abc import Iterable

from scons_mlir.errors import UserError

_WILDCARDS = {"**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")"}


def compile_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    """An expression whose `fullmatch` accepts a path that any of the patterns accepts.

    fnmatch would let `*` cross folders, and has no `{a,b}`.
    """
    return re.compile("|".join(map(_translate, patterns)))


def _translate(pattern: str) -> str:
    expression = ""
    depth = 0
    for token in re.findall(r"\*\*|.", pattern):
        depth += (token == "{") - (token == "}")
        if depth < 0:
            break
        expression += "|" if token == "," and depth else _WILDCARDS.get(token, re.escape(token))
    if depth:
        raise UserError(f"the braces in the pattern '{pattern}' do not pair up")
    return expression
