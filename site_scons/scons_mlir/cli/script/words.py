"""A shell script's words and operators. shlex alone forgets which parts were quoted."""

import fnmatch
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

_BLANK = re.compile(r"(?:[ \t]|\\\n|#.*)*")
_OPERATOR = re.compile(r"\d?>[>&|]?|&>>?|<<[<-]?|<|&&|\|[|&]?|[;&()\n]")
_CLOSERS = {"$(": ")", "${": "}", "(": ")", '"': '"', "'": "'", "`": "`"}
_OPENER = re.compile(r"""\$[({]|["'`(]""")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!])")
_BRACED = re.compile(r"(\w+|[@*#])(?:\[([@*]|\d+)\])?(?:(:?[-=?]|%%?|##?)(.*))?", re.DOTALL)
_IN_A_DOCUMENT = re.compile(rf"\\[$`\\\n]|\$[({{]|`|{_VARIABLE.pattern}")
_UNKNOWN = re.compile("\0(.*?)\0", re.DOTALL)


class Unconvertible(Exception):
    """Its text says why."""


class Token(NamedTuple):
    #: With its quotes.
    text: str
    line: int
    is_operator: bool = False
    #: The here-document that this word ends.
    body: str = ""


def tokens(script: str) -> list[Token]:
    """Stops after a quote that is never closed, which is then the operator `?`."""
    found: list[Token] = []
    at, line, heredocs = 0, 1, []
    while at < len(script):
        blank = _BLANK.match(script, at)
        start = blank.end() if blank else at
        line += script.count("\n", at, start)
        operator = _OPERATOR.match(script, start)
        try:
            at = operator.end() if operator else _end_of_word(script, start)
        except Unconvertible:
            return [*found, Token("?", line, True)]
        if text := script[start:at]:
            if found and found[-1].text in ("<<", "<<-") and not operator:
                heredocs.append(len(found))
            found.append(Token(text, line, bool(operator)))
        while text == "\n" and heredocs:
            word = heredocs.pop(0)
            last = re.escape(re.sub(r"""['"\\]""", "", found[word].text))
            end = re.compile(rf"^\t*{last}$\n?", re.MULTILINE).search(script, at)
            body = script[at : end.start() if end else None]
            body = re.sub(r"(?m)^\t+", "", body) if found[word - 1].text == "<<-" else body
            found[word], at = found[word]._replace(body=body), end.end() if end else len(script)
        line += script.count("\n", start, at)
    return found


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
        raise Unconvertible(
            f"the script does not give the value of {found[1]}. Set it there, or write it out"
        )
    return word


class Expander:
    def __init__(
        self, variables: dict[str, list[str]], output_of: Callable[[str], str | None]
    ) -> None:
        """`output_of` tells what the commands in a `$(…)` would print, if it can."""
        self._variables = variables
        self._output_of = output_of

    def fields(self, word: str) -> list[str]:
        return _unquoted(self._with_values(word, split=True))

    def value(self, word: str) -> str:
        """As on the right of an assignment."""
        return " ".join(_unquoted(self._with_values(word, split=False)))

    def document(self, body: str) -> str:
        """In a here-document, quotes are plain text."""
        parts, at = [], 0
        while found := _IN_A_DOCUMENT.search(body, at):
            is_open = found[0] in ("$(", "${", "`")
            end = _end_of_part(body, found.start()) if is_open else found.end()
            parts += [body[at : found.start()], self.value(f'"{body[found.start() : end]}"')]
            at = end
        return "".join([*parts, body[at:]])

    def _with_values(self, word: str, split: bool, in_quotes: bool = False) -> str:
        """The same word for shlex, with quoted values in place of its expansions."""
        parts, at = [], 0
        if word.startswith("~/") and not in_quotes:
            parts, at = [shlex.quote(str(Path.home()))], 1
        while at < len(word):
            variable = _VARIABLE.match(word, at)
            end = variable.end() if variable else _end_of_part(word, at, in_quotes)
            part, at = word[at:end], end
            if part == "$" and word.startswith("'", at) and not in_quotes:
                start, at = at, _end_of_part(word, at)
                parts.append(word[start:at].replace("\\n", "\n").replace("\\t", "\t"))
            elif (default := self._default(part)) is not None:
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
        if not (found := re.fullmatch(r"\$\{(\w+)(:?)([-=])(.*)\}", source, re.DOTALL)):
            return None
        name, or_empty, operator, default = found.groups()
        if (values := self._variables.get(name)) and (values[0] or not or_empty):
            return None
        if operator == "=":
            self._variables[name] = [self.value(default)]
        return default

    def _values(self, source: str) -> Sequence[str]:
        if source.startswith("$(("):
            return [self._sum(source[3:-2]) or unknown(source)]
        if source.startswith(("$(", "`")):
            printed = self._output_of(source[1:-1].removeprefix("("))
            return [unknown(source) if printed is None else printed]
        if not (found := _BRACED.fullmatch(source[1:].removeprefix("{").removesuffix("}"))):
            return [unknown(source)]
        name, index, operator, operand = found.groups()
        if name in "@*":  # the script is taken to be run without arguments
            values, index = self._variables.get("@", []), name
        elif (values := self._variables.get(name, [unknown(source)])) == [unknown(source)]:
            return values
        if index not in ("@", "*"):
            values = values[int(index or 0) :][:1] or [""]
        if operator and operator[0] in "%#":
            values = [_trimmed(value, operator, self.value(operand)) for value in values]
        separator = "".join(self._variables.get("IFS", [" "]))[:1]
        return [separator.join(values)] if index == "*" else values

    def _sum(self, source: str) -> str | None:
        """Enough arithmetic to number files."""
        terms = re.sub(r"\$?([A-Za-z_]\w*)", lambda name: self.value(f"${name[1]}"), source)
        terms = "".join(terms.split())
        if not re.fullmatch(r"\d+([-+]\d+)*", terms):
            return None
        return str(sum(map(int, re.findall(r"[-+]?\d+", terms))))


def _unquoted(word: str) -> list[str]:
    try:
        return shlex.split(word)
    except ValueError:
        raise Unconvertible("a quote is never closed") from None


def _trimmed(value: str, operator: str, pattern: str) -> str:
    if not is_known(value + pattern):
        return value + pattern
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(value) - length
        gone, kept = (value[:cut], value[cut:])[:: 1 if operator[0] == "#" else -1]
        if fnmatch.fnmatchcase(gone, pattern):
            return kept
    return value
