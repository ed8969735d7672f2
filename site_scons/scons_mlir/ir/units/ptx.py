"""Units of PTX. They are the parts that were compiled apart, which a comment divides."""

import re
from collections.abc import Sequence

from scons_mlir.ir.units import Indivisible

_NEXT = "// ---- The next unit. ptxas compiles each on its own. ----\n"
_HEAD = re.compile(r"(?s).*?^\.address_size \d+\r?\n", re.MULTILINE)
#: Another unit may define it. ptxas would only warn, and give this one a variable of its own.
_SHARED_VARIABLE = re.compile(r"\.(?:extern|weak|common)\s[^;{(]*\.(?:global|const)\b")


def divide(text: str) -> list[str]:
    if _SHARED_VARIABLE.search(text):
        raise Indivisible
    head, body = _parts(text)
    return [head + part for part in body.split(_NEXT)]


def join(units: Sequence[str]) -> str:
    heads, bodies = zip(*map(_parts, units), strict=True)
    if len(set(heads)) > 1:
        raise Indivisible
    return str(heads[0]) + _NEXT.join(bodies)


def _parts(text: str) -> tuple[str, str]:
    if not (head := _HEAD.match(text)):
        raise Indivisible
    return head[0], text[head.end() :]
