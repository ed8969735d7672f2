"""The commands that a plain shell script would run, with its variables filled in."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scons_mlir.cli.script.words import (
    Expander,
    Token,
    Unconvertible,
    is_known,
    known,
    tokens,
    unknown,
)

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_DECLARING = ("export", "readonly", "declare", "local")
_PREFIXES = ("time", "exec", "env", "command", "nice")
_OPENING = ("if", "for", "while", "until", "case", "{", "(")
_CLOSING = ("fi", "done", "esac", "}", ")")
_BEFORE_A_COMMAND = ("then", "else", "elif", "do", "if", "while", "until", "{", "!")
_SEPARATORS = ("\n", ";", "&&", "||", "&")


class Skipped(NamedTuple):
    line: int
    why: str


@dataclass
class Command:
    line: int
    #: The current folder.
    folder: Path
    words: list[str]
    stdin: str | None = None
    stdout: str | None = None


def read_commands(script: str, path: Path, folder: Path) -> list[list[Command] | Skipped]:
    """Each item is the commands of one pipe. `folder` is where the script starts."""
    return list(_Shell(path, folder).run(list(tokens(script))))


class _Shell:
    def __init__(self, path: Path, folder: Path) -> None:
        self._folder = folder
        self._variables = {"0": [str(path)], "BASH_SOURCE": [str(path)], "PWD": [str(folder)]}
        self._expander = Expander(self._variables, self._output_of)

    def run(self, script: Sequence[Token]) -> Iterator[list[Command] | Skipped]:
        is_in_doubt = False
        for before, statement in _statements(script):
            if before == "||":  # what to do about a failure
                continue
            if statement[0].text == "exit" and before != "&&":
                return
            try:
                if before == "&&" and is_in_doubt:
                    raise Unconvertible("it runs only if a test succeeds")
                is_in_doubt = statement[0].text in ("[", "[[", "test")
                yield from self._statement(statement)
            except Unconvertible as reason:
                for found in filter(None, (_ASSIGNMENT.match(token.text) for token in statement)):
                    self._variables[found[1]] = [unknown(f"${found[1]}")]
                yield Skipped(statement[0].line, str(reason))

    def _statement(self, statement: Sequence[Token]) -> Iterator[list[Command] | Skipped]:
        texts = [token.text for token in statement]
        if statement[-1].is_operator and texts[-1] == "?":
            raise Unconvertible("a quote or a bracket is never closed, so the rest is left out")
        if texts[0] == "for" and texts[2:3] == ["in"] and "do" in texts and texts[-1] == "done":
            body = texts.index("do")
            words = (token.text for token in statement[3:body] if not token.is_operator)
            values = [known(field) for word in words for field in self._expander.fields(word)]
            if any(re.search(r"[*?{]", value) for value in values):
                raise Unconvertible("the loop's values are a pattern. List them")
            for value in values:
                self._variables[texts[1]] = [value]
                yield from self.run(statement[body + 1 : -1])
        elif texts[0] == "function" or texts[1:3] == ["(", ")"]:
            raise Unconvertible("shell functions are not converted")
        elif texts[0] in _OPENING:
            lines = f"lines {statement[0].line} to {statement[-1].line}"
            raise Unconvertible(f"'{texts[0]}' is not converted, so {lines} are left out")
        else:
            pipe: list[list[Token]] = [[]]
            for token in statement:
                if token.is_operator and token.text in ("|", "|&"):
                    pipe.append([])
                else:
                    pipe[-1].append(token)
            if not all(pipe):
                raise Unconvertible("a pipe lacks a command")
            commands = list(map(self._command, pipe))
            if any(command.words for command in commands):
                yield commands

    def _command(self, parts: Sequence[Token]) -> Command:
        command = Command(parts[0].line, self._folder, [])
        words, rest = command.words, iter(parts)
        for token in rest:
            assignment = _ASSIGNMENT.fullmatch(token.text)
            if token.is_operator:
                self._redirect(command, token.text, next(rest, token))
            elif assignment and (not words or words[0] in _DECLARING):
                self._assign(*assignment.groups())
            elif words or token.text not in _PREFIXES:
                home = str(Path.home()) if token.text.startswith("~/") else ""
                fields = self._expander.fields(token.text)
                words += [home + fields[0][1:], *fields[1:]] if home else fields
        if words[:1] == ["cd"]:
            self._folder = self._path(known(words[-1]))
            self._variables["PWD"] = [str(self._folder)]
        if words and words[0] in (*_DECLARING, "cd"):
            words.clear()
        return command

    def _redirect(self, command: Command, operator: str, place: Token) -> None:
        if place.is_operator or operator.startswith(("<<", "(", ")")):
            raise Unconvertible(f"'{operator}' is not converted")
        file = self._expander.value(place.text)
        if operator == "<":
            command.stdin = file
        elif operator in (">", "1>", ">|", "&>"):
            command.stdout = file
        elif operator in (">>", "1>>", "&>>") and command.words[:1] != ["echo"]:
            raise Unconvertible("it appends to a file")

    def _assign(self, name: str, plus: str, source: str) -> None:
        earlier = self._variables.get(name, []) if plus else []
        if source.startswith("("):
            words = (token.text for token in tokens(source[1:-1]) if not token.is_operator)
            self._variables[name] = [
                *earlier,
                *(f for w in words for f in self._expander.fields(w)),
            ]
        else:
            self._variables[name] = ["".join([*earlier, self._expander.value(source)])]

    def _output_of(self, script: str) -> str | None:
        """For the few commands that only work out a path."""
        folder, printed = self._folder, None
        for _, statement in _statements(list(tokens(script))):
            end = next((n for n, token in enumerate(statement) if token.is_operator), None)
            if any(token.text == "|" for token in statement):
                return None
            words = [
                word for token in statement[:end] for word in self._expander.fields(token.text)
            ]
            match [word for word in words if not word.startswith("-")]:
                case ["cd", path] if is_known(path):
                    folder = self._path(path)
                case ["pwd"]:
                    printed = str(folder)
                case ["dirname", path] if is_known(path):
                    printed = str(Path(path).parent)
                case ["basename", path, *suffix] if is_known(path):
                    printed = Path(path).name.removesuffix("".join(suffix))
                case ["realpath" | "readlink", path] if is_known(path):
                    printed = str(self._path(path))
                case ["which" | "command", name]:
                    printed = name
                case ["mktemp", *_]:
                    printed = str(self._path(f"scratch{len(self._variables)}"))
                case _:
                    return None
        return printed

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._folder / name))


def _statements(script: Sequence[Token]) -> Iterator[tuple[str, list[Token]]]:
    """Each with the operator before it. A compound command is one statement."""
    before, depth, starts_command = "", 0, True
    statement: list[Token] = []
    for token in script:
        is_break = token.is_operator and token.text in _SEPARATORS
        last = [each.text for each in statement[-2:]]
        is_unfinished = last[-1:] in (["|"], ["|&"]) or last == ["(", ")"]
        if is_break and not depth:
            if statement and not is_unfinished:
                yield before, statement
                before, statement = token.text, []
        else:
            is_case = any(each.text == "case" for each in statement[:1])  # its ) has no (
            is_body = token.text == "{" and statement and statement[0].text == "function"
            if (starts_command or token.is_operator or is_body) and not (
                is_case and token.text in "()"
            ):
                depth = max(0, depth + (token.text in _OPENING) - (token.text in _CLOSING))
            statement.append(token)
        starts_command = token.is_operator or (starts_command and token.text in _BEFORE_A_COMMAND)
    if statement:
        yield before, statement
