"""The pieces of MLIR's syntax that types and attributes are made of."""

import functools
import re
from collections.abc import Iterable, Mapping

STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_NO_BRACKET = STRING + "|->|>=|<="
#: A bracket with all that it holds, up to some depth. One match is far faster than many.
_GROUP = functools.reduce(
    lambda inner, _: rf'[\[({{<](?:[^\[\](){{}}<>"-]++|{_NO_BRACKET}|-|{inner})*+[\])}}>]',
    range(5),
    "(?!)",
)
_PUNCTUATION = re.compile(rf'(?=[\[\](){{}}<>,"-])(?:{_NO_BRACKET}|{_GROUP}|[\[\](){{}}<>,])')
_DICTIONARY_ENTRY = re.compile(rf"({STRING}|[^ ]+)(?: = (.*))?", re.DOTALL)
_ESCAPES = {n: f"\\{n:02X}" for n in range(256) if not 32 <= n < 127 or n in b'"\\'}

Attributes = dict[str, str | None]


def split(text: str, start: int = 0) -> tuple[list[str], int]:
    """The comma-separated items in the bracket that opens at `start`, and where it ends."""
    items: list[str] = []
    depth, item_start = 1, start + 1
    for token in _PUNCTUATION.finditer(text, item_start):
        if len(mark := token[0]) > 1:
            continue
        depth += 1 if mark in "([{<" else 0 if mark == "," else -1
        if depth == 0 or (depth == 1 and mark == ","):
            if item := text[item_start : token.start()].strip():
                items.append(item)
            item_start = token.end()
        if depth == 0:
            return items, item_start
    raise ValueError(f"unbalanced bracket in {text[start : start + 80]!r}")


def items(array: str | None) -> list[str]:
    return split(array)[0] if array else []


def read_dictionary(text: str, start: int = 0) -> tuple[Attributes, int]:
    entries, end = split(text, start)
    matches = filter(None, map(_DICTIONARY_ENTRY.fullmatch, entries))
    return {match[1]: match[2] for match in matches}, end


def write_dictionary(entries: Mapping[str, str | None]) -> str:
    pairs = (key if value is None else f"{key} = {value}" for key, value in entries.items())
    return "{" + ", ".join(pairs) + "}"


@functools.lru_cache(maxsize=4096)
def read_signature(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    inputs, end = split(text)
    outputs = text[end + len(" -> ") :]
    return tuple(inputs), tuple(items(outputs) if outputs.startswith("(") else [outputs])


def write_signature(inputs: Iterable[str], outputs: Iterable[str]) -> str:
    return f"({', '.join(inputs)}) -> ({', '.join(outputs)})"


def quote(text: str | bytes) -> str:
    raw = text.encode() if isinstance(text, str) else text
    return f'"{raw.decode("latin-1").translate(_ESCAPES)}"'


def unquote(string: str | None) -> str:
    """The text of a string or of a symbol reference."""
    string = (string or "").removeprefix("@")
    return unquote_bytes(string).decode(errors="replace") if string.startswith('"') else string


def unquote_bytes(string: str) -> bytes:
    """Respells MLIR's escapes as Python's, whose decoder is fast enough for millions of them."""
    escaped = string[1:-1].replace(r"\\", r"\5C")
    escaped = re.sub(r"\\(?=[0-9A-F]{2})", r"\\x", escaped)
    return escaped.encode().decode("unicode_escape").encode("latin-1")


def split_symbols(reference: str) -> list[str]:
    """The names in a nested reference, such as `@kernels::@add`."""
    return [unquote(name) for name in re.findall(rf"@(?:{STRING}|[^:]+)", reference)]


def without_comments(code: str) -> str:
    return re.sub(rf"({STRING})|//[^\n]*", r"\1", code)
