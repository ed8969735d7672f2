"""The commands that a plain shell script would run, with its variables filled in."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scons_mlir.cli.script.statements import (
    CLOSERS,
    Statement,
    branches,
    pipe_of,
    programs_in,
    statements,
)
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
#: `-v` is what is left of `command -v`.
_TESTS = ("[", "[[", "test", "which", "type", "hash", "-v", "false")
#: A build has no use for these.
_IDLE = ("set", "shopt", "trap", "mkdir", "rm", "true", ":", "ls", "wait", "ulimit", "date")
#: Whether these run makes no difference to the steps.
_HARMLESS = (*_TESTS, "command", "echo", "printf", "exit", "mkdir", "rm", "true", ":")
_POSITIONS = [str(number) for number in range(1, 10)]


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
    #: Its here-document.
    text: str | None = None
    stdout: str | None = None
    appends: bool = False


_Items = Iterator[list[Command] | Skipped]


class _Exit(Exception):
    pass


class _Return(_Exit):
    pass


def read_script(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise Unconvertible(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:
        raise Unconvertible(f"{path} is not a shell script. Give a text file of commands")
    return text


def read_commands(script: str, path: Path, folder: Path) -> list[list[Command] | Skipped]:
    """Each item is the commands of one pipe. `folder` is where the script starts."""
    return list(_Shell(path, folder).subshell(statements(tokens(script))))


class _Shell:
    def __init__(self, path: Path, folder: Path) -> None:
        self._variables = {"0": [str(path)], "BASH_SOURCE": [str(path)], "PWD": [str(folder)]}
        self._expander = Expander(self._variables, self._output_of)
        self._functions: dict[str, Sequence[Token]] = {}
        #: For each function or file that is running, the values that its variables hide.
        self._calls: dict[str, dict[str, list[str] | None]] = {}
        #: None if only running the last command would tell. A tool is taken to succeed.
        self._succeeded: bool | None = True
        self._scratch = itertools.count(1)

    def subshell(self, script: Iterable[Statement]) -> _Items:
        with self._keeping_variables(), contextlib.suppress(_Exit):
            yield from self._run(script)

    @contextlib.contextmanager
    def _keeping_variables(self) -> Iterator[None]:
        before = dict(self._variables)
        try:
            yield
        finally:
            self._variables.clear()
            self._variables.update(before)

    def _run(self, script: Iterable[Statement]) -> _Items:
        for before, statement in script:
            try:
                if before in ("&&", "||") and self._succeeded is None:
                    self._leave_out(statement)
                elif before not in ("&&", "||") or self._succeeded == (before == "&&"):
                    self._succeeded = True
                    yield from self._statement(statement)
            except Unconvertible as reason:
                for found in filter(None, (_ASSIGNMENT.match(token.text) for token in statement)):
                    self._variables[found[1]] = [unknown(f"${found[1]}")]
                yield Skipped(statement[0].line, str(reason))

    def _leave_out(self, script: Sequence[Token], seen: Sequence[str] = ()) -> None:
        """For what may run or not."""
        for name in programs_in(script):
            if name in self._functions and name not in seen:
                self._leave_out(self._functions[name], [*seen, name])
            elif name not in _HARMLESS:
                raise Unconvertible("only running the script would tell the result of its test")

    def _statement(self, statement: Sequence[Token]) -> _Items:
        texts = [token.text for token in statement]
        whole = texts[0] if CLOSERS.get(texts[0]) == texts[-1] else None
        if statement[-1].is_operator and texts[-1] == "?":
            raise Unconvertible("a quote or a bracket is never closed, so the rest is left out")
        if texts[0] == "!" and texts[1:]:
            yield from self._statement(statement[1:])
            self._succeeded = None if self._succeeded is None else not self._succeeded
        elif (texts[0] == "function" or texts[1:3] == ["(", ")"]) and "{" in texts:
            self._functions[texts[texts[0] == "function"]] = statement[texts.index("{") :]
        elif whole == "for" and texts[2:3] == ["in"] and "do" in texts:
            yield from self._loop(texts[1], statement[3:-1])
        elif whole == "if":
            yield from self._choice(statement)
        elif whole in ("{", "("):
            yield from (self._run if whole == "{" else self.subshell)(statements(statement[1:-1]))
        elif texts[0] in CLOSERS:
            end = statement[-1].line
            raise Unconvertible(f"this '{texts[0]}' is not converted. It ends on line {end}")
        else:
            yield from self._pipe(list(map(self._command, pipe_of(statement))))

    def _loop(self, name: str, rest: Sequence[Token]) -> _Items:
        body = [token.text for token in rest].index("do")
        words = (token.text for token in rest[:body] if not token.is_operator)
        values = [known(field) for word in words for field in self._expander.fields(word)]
        if not values or any(re.search(r"[*?]|\{\w*(,|\.\.)", value) for value in values):
            raise Unconvertible("the script does not list the loop's values. List them")
        for value in values:
            self._variables[name] = [value]
            yield from self._run(statements(rest[body + 1 :]))

    def _choice(self, statement: Sequence[Token]) -> _Items:
        for condition, body in branches(statement):
            self._succeeded = True
            yield from self._run(condition)
            if self._succeeded:
                yield from self._run(body)
                return
            if self._succeeded is None:
                self._leave_out(statement)
                break
        self._succeeded = True

    def _pipe(self, commands: list[Command]) -> _Items:
        first = commands[0]
        is_plain = len(commands) == 1 and first.stdin is None and first.text is None
        is_plain = is_plain and (first.stdout or "/dev/").startswith("/dev/")
        if is_plain and first.words and first.words[0] in (*self._functions, "source", "."):
            yield from self._call(first)
        elif len(commands) > 1 or not self._builtin(first.words):
            yield [each for command in commands for each in self._in_a_pipe(command)]

    def _in_a_pipe(self, command: Command) -> list[Command]:
        if not command.words or command.words[0] not in self._functions:
            return [command]
        match list(self._call(command)):
            case [list(inner)]:
                inner[0].stdin = inner[0].stdin or command.stdin
                inner[0].text = inner[0].text or command.text
                if not inner[-1].stdout:
                    inner[-1].stdout, inner[-1].appends = command.stdout, command.appends
                return inner
        raise Unconvertible(f"{command.words[0]} is piped or redirected, but is not one command")

    def _call(self, command: Command) -> _Items:
        """Of a function or a sourced file. Its commands count as being on the caller's line."""
        name, *arguments = command.words
        hidden: dict[str, list[str] | None] = {}
        body = self._functions.get(name)
        if body is None:
            name = str(self._path("".join(arguments[:1])))
            body = [token._replace(line=command.line) for token in tokens(read_script(Path(name)))]
            given = {"BASH_SOURCE": [name]}
        else:
            given = _positional(arguments)
        if name in self._calls:
            raise Unconvertible(f"{name} calls itself")
        hidden |= {key: self._variables.get(key) for key in given}
        self._variables.update(given)
        self._calls[name] = hidden
        try:
            with contextlib.suppress(_Return):
                for item in self._run(statements(body)):
                    if isinstance(item, Skipped):
                        yield item
                    else:
                        yield [dataclasses.replace(each, line=command.line) for each in item]
        finally:
            for key, values in self._calls.pop(name).items():
                self._variables.pop(key, None)
                self._variables.update({} if values is None else {key: values})

    def _builtin(self, words: Sequence[str]) -> bool:
        """Does it, if it concerns only the shell."""
        variables = self._variables
        match words:
            case ["exit", *_]:
                raise _Exit
            case ["return", *_]:
                raise _Return
            case ["cd", "-"]:
                self._enter(variables.get("OLDPWD", [unknown("$OLDPWD")])[0])
            case ["cd", *rest]:
                self._enter(rest[-1] if rest else str(Path.home()))
            case ["pushd", folder]:
                variables["DIRSTACK"] = variables["PWD"] + variables.get("DIRSTACK", [])
                self._enter(folder)
            case ["popd"] if variables.get("DIRSTACK"):
                folder, *variables["DIRSTACK"] = variables["DIRSTACK"]
                self._enter(folder)
            case ["unset", *names]:
                variables.update({name: [] for name in names})
            case ["set", "--", *arguments]:
                variables.update(_positional(arguments))
            case ["shift", *count] if "@" in variables and "".join(count) in ("", *_POSITIONS):
                variables.update(_positional(variables["@"][int("".join(count) or 1) :]))
            case [name, *_] if name in _TESTS:
                self._succeeded = _result_of_test(words)
            case _:
                return not words or words[0] in (*_DECLARING, *_IDLE)
        return True

    def _enter(self, folder: str) -> None:
        """After an unknown folder, no relative path is known."""
        here = self._variables["PWD"]
        self._variables.update(OLDPWD=here, PWD=[os.path.normpath(Path(here[0], folder))])

    def _command(self, parts: Sequence[Token]) -> Command:
        command = Command(parts[0].line, Path(self._variables["PWD"][0]), [])
        words, rest, assignments = command.words, iter(parts), []
        for token in rest:
            assignment = _ASSIGNMENT.fullmatch(token.text)
            if token.is_operator:
                self._redirect(command, token.text, next(rest, token))
            elif assignment and (not words or words[0] in _DECLARING):
                assignments.append(assignment.groups())
            elif words or token.text not in _PREFIXES:
                words += self._expander.fields(token.text)
        if words[:1] == ["local"] and self._calls:
            for name in [*words[1:], *(name for name, _, _ in assignments)]:
                [*self._calls.values()][-1].setdefault(name, self._variables.get(name))
        if not words or words[0] in _DECLARING:  # or they hold only in the command's environment
            for name, plus, source in assignments:
                self._assign(name, plus, source)
        return command

    def _redirect(self, command: Command, operator: str, place: Token) -> None:
        if place.is_operator or operator in ("(", ")"):
            raise Unconvertible(f"'{operator}' is not converted")
        file = self._expander.value(place.text)
        if operator == "<<<":
            command.text = f"{file}\n"
        elif operator.startswith("<<"):
            is_quoted = file != place.text
            command.text = place.body if is_quoted else self._expander.document(place.body)
        elif operator == "<":
            command.stdin = file
        elif re.fullmatch(r"[1&]?>[>|]?", operator):
            command.stdout, command.appends = file, operator.endswith(">>")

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
        """For the few commands that only work out a path or join words."""
        printed = None
        with self._keeping_variables(), contextlib.suppress(Unconvertible):
            for _, statement in statements(tokens(script)):
                if len(pipe_of(statement)) > 1:
                    return None
                words = self._command(statement).words
                match [word for word in words if not word.startswith("-")]:
                    case _ if not words or words[0] == "cd":
                        self._builtin(words)
                    case ["echo", *_] if not re.fullmatch(r"-[neE]+", "".join(words[1:2])):
                        printed = " ".join(words[1:])
                    case ["pwd"]:
                        printed = self._variables["PWD"][0]
                    case ["dirname", path] if is_known(path):
                        printed = str(Path(path).parent)
                    case ["basename", path, *suffix] if is_known(path):
                        printed = Path(path).name.removesuffix("".join(suffix))
                    case ["realpath" | "readlink", path]:
                        printed = str(self._path(path))
                    case [name] if words[0] == "-v":
                        printed = name
                    case ["which", name]:
                        printed = name
                    case ["mktemp", *_]:
                        printed = str(self._path(f"scratch{next(self._scratch)}"))
                    case _:
                        return None
            return printed
        return None

    def _path(self, name: str) -> Path:
        return Path(known(os.path.normpath(Path(self._variables["PWD"][0], name))))


def _positional(arguments: Sequence[str]) -> dict[str, list[str]]:
    each = {name: list(arguments[n : n + 1]) for n, name in enumerate(_POSITIONS)}
    return each | {"@": list(arguments), "#": [str(len(arguments))]}


def _result_of_test(words: Sequence[str]) -> bool | None:
    """Of those on strings. Files may be different whenever the script runs."""
    if not all(map(is_known, words)):
        return None
    match words:
        case ["false"]:
            return False
        case ["[" | "[[", *test, "]" | "]]"] | ["test", *test]:
            match test:
                case ["-n" | "-z" as kind, text]:
                    return bool(text) == (kind == "-n")
                case [one, "=" | "==" | "!=" as kind, other] if not re.search(r"[*?[]", other):
                    return (one == other) != (kind == "!=")
                case [one, "-eq" | "-ne" as kind, other] if one.isdecimal() and other.isdecimal():
                    return (int(one) == int(other)) == (kind == "-eq")
    return None
