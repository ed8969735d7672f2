"""Groups a shell script's tokens into statements, pipes and branches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scons_mlir.cli.script.words import Token, Unconvertible

CLOSERS = {"if": "fi", "case": "esac", "{": "}", "(": ")"}
CLOSERS |= dict.fromkeys(("for", "while", "until"), "done")
_BEFORE_A_COMMAND = ("then", "else", "elif", "do", "if", "while", "until", "{", "!")
_SEPARATORS = ("\n", ";", "&&", "||", "&")


class Statement(NamedTuple):
    #: The operator between it and the one before.
    before: str
    tokens: list[Token]


def statements(script: Sequence[Token]) -> Iterator[Statement]:
    """A compound command is one statement."""
    before, starts_command = "", True
    statement: list[Token] = []
    awaited: list[str] = []
    for token in script:
        last = [each.text for each in statement[-2:]]
        if token.is_operator and token.text in _SEPARATORS and not awaited:
            is_unfinished = last[-1:] in (["|"], ["|&"]) or last == ["(", ")"]
            if statement and not is_unfinished:
                yield Statement(before, statement)
                before, statement = token.text, []
        else:
            if starts_command or token.is_operator or last[:1] == ["function"]:
                if token.text in CLOSERS:
                    awaited.append(CLOSERS[token.text])
                elif awaited[-1:] == [token.text]:
                    awaited.pop()
            statement.append(token)
        starts_command = token.is_operator or (starts_command and token.text in _BEFORE_A_COMMAND)
    if statement:
        yield Statement(before, statement)


def pipe_of(statement: Sequence[Token]) -> list[list[Token]]:
    pipe: list[list[Token]] = [[]]
    for token in statement:
        if token.is_operator and token.text in ("|", "|&"):
            pipe.append([])
        else:
            pipe[-1].append(token)
    if not all(pipe):
        raise Unconvertible("a pipe lacks a command")
    return pipe


def branches(statement: Sequence[Token]) -> Iterator[tuple[list[Statement], list[Statement]]]:
    """An `if` as conditions and bodies. The condition of `else` is empty."""
    parts: list[list[Statement]] = [[]]
    for before, (first, *rest) in statements(statement[1:-1]):
        if first.text in ("then", "elif", "else"):
            parts += [[], []] if first.text == "else" else [[]]
            parts[-1] += [Statement("", rest)] if rest else []
        else:
            parts[-1].append(Statement(before, [first, *rest]))
    return zip(parts[::2], parts[1::2], strict=False)


def programs_in(script: Sequence[Token]) -> Iterator[str]:
    """The first word of each command, however deep, and `>` for each file that is written."""
    starts_command = True
    for token, following in zip(script, [*script[1:], None], strict=True):
        if token.is_operator:
            is_file = following and following.text != "/dev/null" and "&" not in token.text[1:]
            yield from [">"] if ">" in token.text and is_file else []
            starts_command = not {"<", ">"} & {*token.text}
        elif starts_command and token.text not in (*_BEFORE_A_COMMAND, *CLOSERS.values()):
            yield token.text
            starts_command = False
