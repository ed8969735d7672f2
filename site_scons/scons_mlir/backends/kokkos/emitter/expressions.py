"""C++ expressions, names and literals."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_ATOM, _PRODUCT, _SUM, _LOOSE = range(4)
_LEVELS = {"*": _PRODUCT, "/": _PRODUCT, "%": _PRODUCT, "+": _SUM, "-": _SUM}

#: All but printable ASCII. A ? could start a trigraph.
_ESCAPES = {n: f"\\{n:03o}" for n in range(256) if not 32 <= n < 127 or chr(n) in '"\\?'}


@dataclass(frozen=True)
class Code:
    text: str
    #: How loosely it binds, which decides where it needs parentheses.
    level: int = _ATOM

    def __str__(self) -> str:
        return self.text


#: A number that is known when compiling stays one, so that sums and products of it fold.
Term = Code | int


def within(term: Term, level: int = _ATOM) -> str:
    return f"({term})" if isinstance(term, Code) and term.level > level else str(term)


def infix(left: Term, sign: str, right: Term) -> Code:
    level = _LEVELS.get(sign, _LOOSE)
    if level == _LOOSE:  # few readers know how these bind
        return Code(f"{within(left, _PRODUCT)} {sign} {within(right, _PRODUCT)}", level)
    return Code(f"{within(left, level)} {sign} {within(right, level - 1)}", level)


def prefix(sign: str, term: Term) -> Code:
    return Code(f"{sign}({term})" if str(term).startswith("-") else sign + within(term), _PRODUCT)


def choice(condition: Term, chosen: Term, otherwise: Term) -> Code:
    return Code(f"{within(condition)} ? {within(chosen)} : {within(otherwise)}", _LOOSE)


def call(function: str, *arguments: Term) -> Code:
    return Code(f"{function}({', '.join(map(str, arguments))})")


def total(*terms: Term) -> Term:
    known = sum(term for term in terms if isinstance(term, int))
    unknown = [term for term in terms if isinstance(term, Code)]
    if not unknown:
        return known
    text = " + ".join(within(term, _SUM) for term in unknown)
    found = Code(text, _SUM) if len(unknown) > 1 else unknown[0]
    return infix(found, "+" if known > 0 else "-", abs(known)) if known else found


def product(*factors: Term) -> Term:
    known = math.prod(factor for factor in factors if isinstance(factor, int))
    found: Term = known
    for factor in factors:
        if isinstance(factor, Code) and known:
            found = factor if found == 1 else infix(found, "*", factor)
    return found


def braced(terms: Sequence[Term]) -> Code:
    return Code("{" + ", ".join(map(str, terms)) + "}")


def string(text: str | bytes) -> str:
    data = text.encode() if isinstance(text, str) else text
    return '"' + data.decode("latin-1").translate(_ESCAPES) + '"'


class Names:
    """Gives out identifiers, each once."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.counts: dict[str, int] = {}

    def numbered(self, stem: str) -> str:
        self.counts[stem] = self.counts.get(stem, -1) + 1
        return self.like(f"{stem}{self.counts[stem]}")

    def like(self, text: str) -> str:
        name = stem = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
        while name in self.taken:
            self.counts[f"{stem}_"] = self.counts.get(f"{stem}_", 1) + 1
            name = f"{stem}_{self.counts[f'{stem}_']}"
        self.taken.add(name)
        return name
