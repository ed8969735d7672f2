"""A shell script's words and operators. shlex alone forgets which parts were quoted."""

import fnmatch
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

_BLANK = re.compile(r"(?:[ \t]|\\\n|#.*)*")
_OPERATOR = re.compile(r"\d?>[>&|]?|&>>?|<<[<-]?|<|&&|\|[|&]?|[;&()\n]")
_CLOSERS = {"$(": ")", "${": "}", "(": ")", '"': '"', "'": "'", "`": "`"}
_OPENER = re.compile(r"""\$[({]|["'`(]""")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!])")
_BRACED = re.compile(r"(\w+)(?:\[([@*0])\])?(?:(:?[-=?]|%%?|##?)(.*))?", re.DOTALL)
_UNKNOWN = re.compile("\0(.*?)\0", re.DOTALL)


class Unconvertible(Exception):
    """Its text says why."""


class Token(NamedTuple):
    #: With its quotes.
    text: str
    line: int
    is_operator: bool = False


def tokens(script: str) -> Iterator[Token]:
    """Stops after a quote that is never closed, which is then the operator `?`."""
    at, line, heredoc, previous = 0, 1, "", ""
    while at < len(script):
        blank = _BLANK.match(script, at)
        start = blank.end() if blank else at
        line += script.count("\n", at, start)
        operator = _OPERATOR.match(script, start)
        try:
            at = operator.end() if operator else _end_of_word(script, start)
        except Unconvertible:
            yield Token("?", line, True)
            return
        if text := script[start:at]:
            yield Token(text, line, bool(operator))
        if previous in ("<<", "<<-"):
            heredoc = "".join(shlex.split(text))
        elif text == "\n" and heredoc:
            end = re.compile(rf"^\t*{re.escape(heredoc)}$", re.MULTILINE).search(script, at)
            at, heredoc = end.end() if end else len(script), ""
        line, previous = line + script.count("\n", start, at), text


def _end_of_word(script: str, at: int) -> int:
    while at < len(script):
        is_array = script[at] == "(" and script[at - 1] == "="
        if script[at] in " \t\n;&|<>()" and not is_array:
            break
        at = _end_of_part(script, at)
    return at


def _end_of_part(text: str, at: int, in_quotes: bool = False) -> int:
    """Past one letter, or past all that it opens."""
    found = _OPENER.match(text, at)
    if not found or (in_quotes and found[0] in "'("):
        return min(at + (2 if text[at] == "\\" else 1), len(text))
    opener, at = found[0], found.end()
    while at < len(text) and text[at] != _CLOSERS[opener]:
        if opener == "'":
            at += 1
        elif opener == "(" and (comment := re.compile(r"\s#.*").match(text, at)):
            at = comment.end()
        else:
            at = _end_of_part(text, at, opener == '"')
    if at == len(text):
        raise Unconvertible(f"{opener} is never closed")
    return at + 1


def unknown(source: str) -> str:
    """Stands for a value that only running the script would give. It may turn out not to matter."""
    return f"\0{source}\0"


def is_known(word: str) -> bool:
    return "\0" not in word


def known(word: str) -> str:
    if found := _UNKNOWN.search(word):
        raise Unconvertible(f"the script does not give the value of {found[1]}")
    return word


class Expander:
    def __init__(
        self, variables: Mapping[str, Sequence[str]], output_of: Callable[[str], str | None]
    ) -> None:
        """`output_of` tells what the commands in a `$(…)` would print, if it can."""
        self._variables = variables
        self._output_of = output_of

    def fields(self, word: str) -> list[str]:
        return shlex.split(self._with_values(word, split=True))

    def value(self, word: str) -> str:
        """As on the right of an assignment."""
        return " ".join(shlex.split(self._with_values(word, split=False)))

    def _with_values(self, word: str, split: bool, in_quotes: bool = False) -> str:
        """The same word for shlex, with quoted values in place of its expansions."""
        parts, at = [], 0
        while at < len(word):
            variable = _VARIABLE.match(word, at)
            end = variable.end() if variable else _end_of_part(word, at, in_quotes)
            part, at = word[at:end], end
            if (default := self._default(part)) is not None:
                parts.append(self._with_values(default, split, in_quotes))
            elif len(part) > 1 and part[0] in "$`":
                values = self._values(part)
                if split and not in_quotes:  # blanks at its ends separate it from its neighbours
                    pieces = re.split(r"\s+(?=[^\0]*(?:\0[^\0]*\0[^\0]*)*$)", " ".join(values))
                    parts.append(" ".join(piece and shlex.quote(piece) for piece in pieces))
                else:
                    parts.append(" ".join(map(shlex.quote, values)))
            elif part[0] == '"':
                parts.append(self._with_values(part[1:-1], split, in_quotes=True))
            elif in_quotes and part != "\\\n":
                parts.append(shlex.quote(re.sub(r'\\([$`"\\])', r"\1", part)))
            elif part != "\\\n":
                parts.append(part.removesuffix("\\") if len(part) == 1 else part)
        return "".join(parts)

    def _default(self, source: str) -> str | None:
        """What follows the `:-` in `${name:-default}`, if it applies."""
        found = re.fullmatch(r"\$\{(\w+)(:?)[-=](.*)\}", source, re.DOTALL)
        values = self._variables.get(found[1]) if found else None
        return found[3] if found and (values is None or (found[2] and values == [""])) else None

    def _values(self, source: str) -> Sequence[str]:
        if source.startswith(("$(", "`")):
            printed = self._output_of(source[1:-1].removeprefix("("))
            return [unknown(source) if printed is None else printed]
        if not (found := _BRACED.fullmatch(source[1:].removeprefix("{").removesuffix("}"))):
            return [] if source == "$@" else [unknown(source)]
        name, index, operator, operand = found.groups()
        values = self._variables.get(name)
        if values is None:
            return [unknown(source)]
        if operator and operator[0] in "%#":
            return [_trimmed(values[0], operator, self.value(operand))]
        return values if index in ("@", "*") else values[:1]


def _trimmed(value: str, operator: str, pattern: str) -> str:
    if not is_known(value):
        return value
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(value) - length
        gone, kept = (value[:cut], value[cut:])[:: 1 if operator[0] == "#" else -1]
        if fnmatch.fnmatchcase(gone, pattern):
            return kept
    return value
