"""A script's commands as steps: each with its inputs, its flags and one output under build/."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scons_mlir.cli.script.commands import Command, Skipped
from scons_mlir.cli.script.words import Unconvertible, is_known, known
from scons_mlir.stage import flags

_TOOL = re.compile(
    r"(mlir-opt|mlir-translate|llc|opt|llvm-as|clang\+\+|clang|buddy-(?:opt|translate|llc)"
    r"|gcc|g\+\+|cc|c\+\+)(?:-(\d+)[\d.]*)?"
)
_STAND_INS = {
    **{"buddy-opt": "mlir-opt", "buddy-translate": "mlir-translate", "buddy-llc": "llc"},
    **{"llvm-as": "opt", "gcc": "clang", "cc": "clang", "g++": "clang++", "c++": "clang++"},
}
#: A build has no use for these.
_IDLE = (
    "set",
    "shopt",
    "trap",
    "mkdir",
    "rm",
    "true",
    ":",
    "ls",
    "unset",
    "wait",
    "[",
    "[[",
    "test",
)
_LLVM_VALUED = re.compile(
    r"--?(mcpu|march|mattr|mtriple|filetype|relocation-model|code-model|passes|x|O)"
)
_CLANG_VALUED = re.compile(
    r"-([ILlDUx]|isystem|iquote|include|target|Xlinker|Xclang|mllvm|rpath|MF|MT|z|u)"
)
_PATH_FLAG = re.compile(r"(-[IL]|-isystem|-iquote|-include)(.+)", re.DOTALL)
_MLIR_LIBRARY = re.compile(r"(?:.*/)?lib(mlir_\w+|omp)\.(?:so|a)[\w.]*", re.DOTALL)
#: With only these, a program needs no folder of the user's LLVM or CUDA.
_USUAL_LIBRARY = re.compile(r"-l(mlir_\w+|omp|m|dl|rt|pthread|stdc\+\+)")


@dataclass(eq=False)
class Step:
    line: int
    tool: str
    #: As in mlir-opt-17.
    release: int | None
    #: A file is named from the project's root.
    inputs: list[Step | str]
    arguments: list[str]
    output: str = ""
    toolchain: str = "new"
    #: The name in `rewrites` of the hand-off that its input needs.
    upgrade: str = ""

    @property
    def is_program(self) -> bool:
        is_early = {"-c", "-S", "-E", "-shared"} & {*self.arguments}
        return self.tool.startswith("clang") and not is_early


@dataclass
class _Arguments:
    flags: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    output: str | None = None


class Chain:
    def __init__(self, pipes: Iterable[Sequence[Command] | Skipped], root: Path) -> None:
        self.root = root
        self.steps: list[Step] = []
        self.notes: list[Skipped] = []
        self.skipped: list[Skipped] = []
        #: Inputs that are not there, and that no step makes.
        self.missing: list[str] = []
        #: By the script's name for it: what a file holds at this point.
        self._files: dict[Path, Step | str] = {}
        for pipe in pipes:
            if isinstance(pipe, Skipped):
                self.skipped.append(pipe)
            else:
                self._add_pipe(pipe)
        for step in self.steps:
            step.output = step.output or self._unused_name(f"line{step.line}{_suffix(step)}")

    def _add_pipe(self, pipe: Sequence[Command]) -> None:
        piped: Step | str | None = None
        for position, command in enumerate(pipe):
            try:
                piped = self._add(command, piped)
            except Unconvertible as reason:
                rest = ", so the rest of its pipe is left out too" * (position + 1 < len(pipe))
                self.skipped.append(Skipped(command.line, f"{reason}{rest}"))
                return

    def _add(self, command: Command, piped: Step | str | None) -> Step | str | None:
        """Returns what it writes to the pipe."""
        program, *words = command.words or [":"]
        name = known(program.rpartition("/")[2])
        is_shown = command.stdout in (None, "/dev/null", "/dev/stdout")
        if name in _IDLE or (name in ("echo", "printf") and is_shown):
            return None
        if command.stdin:
            piped = self._read(command, command.stdin)
        files = [word for word in words if not word.startswith("-")]
        if tool := _TOOL.fullmatch(name):
            piped = self._add_step(command, tool, piped)
        elif name == "cat" and len(files) == 1:
            piped = self._read(command, files[0])
        elif name == "tee" and piped:
            for file in files:
                self._write(command, file, piped)
        elif name in ("cp", "mv") and len(files) == 2:
            is_folder = files[1].endswith("/") or self._path(command, files[1]).is_dir()
            copy = f"{files[1]}/{Path(files[0]).name}" if is_folder else files[1]
            self._write(command, copy, self._read(command, files[0]))
        elif is_known(program) and self._path(command, program) in self._files:
            self.notes.append(
                Skipped(command.line, f"a build does not run {name}. `scons run` does")
            )
            return None
        else:
            raise Unconvertible(f"'{name}' is not mlir-opt, mlir-translate, opt, llc or clang")
        if piped and command.stdout and not is_shown:
            self._write(command, command.stdout, piped)
        return piped

    def _add_step(
        self, command: Command, name: re.Match[str], piped: Step | str | None
    ) -> Step | None:
        tool = _STAND_INS.get(name[1], name[1])
        if {"--version", "-version", "--help", "-help"} & {*command.words}:
            return None
        given = _parse(tool, command.words[1:])
        is_clang = tool.startswith("clang")
        words = self._clang_flags(command, given) if is_clang else self._flags(command, given, tool)
        inputs = [piped if file == "-" else self._read(command, file) for file in given.inputs]
        sources = list(filter(None, inputs or [piped]))
        if not sources or len(sources) < len(inputs):
            raise Unconvertible(f"{name[0]} has no input")
        release = int(name[2]) if name[2] else None
        step = Step(command.line, tool, release, sources, words)
        if len(sources) > 1 and (not is_clang or {"-c", "-S", "-E"} & {*words}):
            raise Unconvertible(
                f"{name[0]} has several inputs: {', '.join(map(known, given.inputs))}"
            )
        output = given.output or _default_output(step, given.inputs)
        if output not in ("-", "/dev/stdout", "/dev/null"):
            self._write(command, output, step)
        if tool != name[1]:
            self.notes.append(Skipped(command.line, f"the pinned {tool} stands in for {name[1]}"))
        self.steps.append(step)
        return step

    def _flags(self, command: Command, given: _Arguments, tool: str) -> list[str]:
        def from_root(file: re.Match[str]) -> str:
            path = self._path(command, file[0])
            return self._name(path) if path.is_file() else file[0]

        words = [re.sub(r"[\w./-]+\.\w+", from_root, known(word)) for word in given.flags]
        try:
            return flags.from_words(words) if tool == "mlir-opt" else words
        except ValueError as error:
            raise Unconvertible(f"it {error}") from None

    def _clang_flags(self, command: Command, given: _Arguments) -> list[str]:
        """Without what finds the libraries of the user's own LLVM and CUDA."""
        words = given.flags
        words += [f"-l{found[1]}" for found in map(_MLIR_LIBRARY.fullmatch, given.inputs) if found]
        given.inputs = [file for file in given.inputs if not _MLIR_LIBRARY.fullmatch(file)]
        if "-lmlir_cuda_runtime" in words:
            words = [word for word in words if word not in ("-lcuda", "-lcudart")]
        if all(_USUAL_LIBRARY.fullmatch(word) for word in words if word.startswith("-l")):
            words = [word for word in words if not re.match(r"-L|-Wl,-+rpath|-rpath", word)]
        paths = ((word, _PATH_FLAG.fullmatch(known(word))) for word in words)
        return [f[1] + self._name(self._path(command, f[2])) if f else word for word, f in paths]

    def _read(self, command: Command, file: str) -> Step | str:
        path = self._path(command, file)
        if path not in self._files and not path.exists():
            if re.search(r"[*?]", file):
                raise Unconvertible(f"{file} is a pattern. List the files")
            self.missing.append(file)
            self.notes.append(Skipped(command.line, f"{file} is not there, and no step makes it"))
        return self._files.get(path) or self._name(path)

    def _write(self, command: Command, file: str, content: Step | str) -> None:
        path = self._path(command, file)
        self._files[path] = content
        if isinstance(content, Step) and not content.output:
            content.output = self._unused_name(path.name)

    def _unused_name(self, name: str) -> str:
        """A script may write one file many times, and build/ may have files of the user's."""
        taken = {"build/runtime", *(step.output for step in self.steps)}
        path, number = Path("build", name), 1
        while str(path) in taken or os.path.lexists(self.root / path):
            number += 1
            path = path.with_name(f"{Path(name).stem}-{number}{Path(name).suffix}")
        return str(path)

    def _path(self, command: Command, file: str) -> Path:
        return Path(os.path.normpath(command.folder / known(file)))

    def _name(self, path: Path) -> str:
        is_near = len(Path(os.path.commonpath([path, self.root])).parts) > 1
        return os.path.relpath(path, self.root) if is_near else str(path)


def _parse(tool: str, words: Sequence[str]) -> _Arguments:
    given, rest = _Arguments(), iter(words)
    is_clang = tool.startswith("clang")
    for word in rest:
        if output := re.fullmatch(r"-o(.*)" if is_clang else r"--?o(?:=(.*))?", word, re.DOTALL):
            given.output = output[1] or next(rest, "")
            if not given.output:
                raise Unconvertible("-o lacks a file")
        elif word == "-" or not word.startswith("-"):
            given.inputs.append(word)
        elif is_clang and _CLANG_VALUED.fullmatch(word):
            value = next(rest, "")
            is_joined = len(word) == 2 or word in ("-isystem", "-iquote", "-include", "-rpath")
            given.flags += [word + value] if is_joined and word != "-z" else [word, value]
        elif flags.takes_value(word) or (not is_clang and _LLVM_VALUED.fullmatch(word)):
            given.flags.append(f"{word}={next(rest, '')}")
        else:
            given.flags.append(word)
    return given


def _default_output(step: Step, inputs: Sequence[str]) -> str:
    if step.is_program or "-shared" in step.arguments:
        return "a.out"
    if inputs and inputs[0] != "-" and step.tool in ("llc", "clang", "clang++"):
        beside = Path(inputs[0]).with_suffix(_suffix(step))
        return str(beside) if step.tool == "llc" else beside.name
    return "-"


def _suffix(step: Step) -> str:
    words = " ".join(step.arguments)
    if step.tool.startswith("mlir"):
        return ".ll" if "-to-llvmir" in words else ".mlir"
    if step.tool == "opt" or "-emit-llvm" in step.arguments:
        return ".ll" if "-S" in step.arguments else ".bc"
    return ".o" if "-filetype=obj" in words or "-c" in step.arguments else ".s"
