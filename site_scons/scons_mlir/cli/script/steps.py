"""A script's commands as steps: each with its inputs, its flags and one output under build/."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.cli.script.arguments import Arguments, parse_arguments
from scons_mlir.cli.script.commands import Command, Skipped
from scons_mlir.cli.script.runner import read_runner
from scons_mlir.cli.script.words import Unconvertible, is_known, known
from scons_mlir.stage import flags

_TOOL = re.compile(
    r"(mlir-opt|mlir-translate|llc|opt|llvm-as|clang\+\+|clang|buddy-(?:opt|translate|llc)"
    r"|mlir-(?:cpu-)?runner|gcc|g\+\+|cc|c\+\+)(?:-(\d+)[\d.]*)?"
)
_STAND_INS = {
    **{"buddy-opt": "mlir-opt", "buddy-translate": "mlir-translate", "buddy-llc": "llc"},
    **{"llvm-as": "opt", "gcc": "clang", "cc": "clang", "g++": "clang++", "c++": "clang++"},
}
#: A variable of the environment whose name tells its tool, such as $MLIR_OPT. $OPT does not.
_TOOL_VARIABLE = re.compile(r"\0\$\{?(?!OPT\W)(\w+?)(?:_BIN|_PATH)?\}?\0")
_PATH_FLAG = re.compile(r"(-[IL]|-isystem|-iquote|-include)(.+)", re.DOTALL)
_MLIR_LIBRARY = re.compile(r"(?:.*/)?lib(mlir_\w+|omp)\.(?:so|a)[\w.]*", re.DOTALL)
_ASYNC_RUNTIME = "-lmlir_async_runtime"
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
        #: The files that the project needs beside its SConstruct, such as here-documents.
        self.texts: dict[str, str] = {}
        #: The lines whose `echo` wrote these files. That matters only if a step reads one.
        self._echoed: dict[Path, int] = {}
        self._first_names: dict[Step, Path] = {}
        for pipe in pipes:
            if isinstance(pipe, Skipped):
                self.skipped.append(pipe)
            else:
                self._add_pipe(pipe)
        self._name_outputs()

    def add_hand_off(self, reader: Step) -> Step:
        """An mlir-opt without passes, before this step."""
        output = self._unused_name(Path("build", f"line{reader.line}-upgraded.mlir"))
        step = Step(reader.line, "mlir-opt", None, reader.inputs, [], output)
        self.steps.insert(self.steps.index(reader), step)
        reader.inputs = [step]
        return step

    def _name_outputs(self) -> None:
        """Where a script writes one file many times, the last step gets its name."""
        kept = [(path, step) for path, step in self._files.items() if isinstance(step, Step)]
        for path, step in sorted(kept, key=lambda pair: self._first_names[pair[1]] != pair[0]):
            if not step.output:
                step.output = self._unused_name(Path("build", path.name))
                if Path(step.output).name != path.name:
                    self.notes.append(Skipped(step.line, f"its {path.name} is {step.output}"))
        for step in self.steps:
            first = self._first_names.get(step, Path(f"line{step.line}{_suffix(step)}"))
            step.output = step.output or self._unused_name(Path("build", first.name))
            is_linked = "-shared" in step.arguments and any(step in s.inputs for s in self.steps)
            if is_linked and "soname" not in " ".join(step.arguments):  # or only the root finds it
                step.arguments.append(f"-Wl,-soname,{Path(step.output).name}")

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
        name = known(_TOOL_VARIABLE.sub(_tool_named, program).rpartition("/")[2])
        stdout = None if (command.stdout or "").startswith("/dev/") else command.stdout
        if name in ("echo", "printf", ":"):
            if stdout and is_known(stdout):
                self._echoed[self._path(command, stdout)] = command.line
            return None
        files = [word for word in words if not word.startswith("-")]
        is_filter = name in ("cat", "tee") or _TOOL.fullmatch(name)
        if command.text is not None and is_filter:
            piped = self._add_text(command, name, stdout)
        elif command.stdin:
            piped = self._read(command, command.stdin)
        if tool := _TOOL.fullmatch(name):
            piped = self._add_step(command, tool, piped)
        elif name == "cat" and len(files) < 2:
            piped = self._read(command, files[0]) if files else piped
        elif name == "tee":
            for file in files:
                self._write(command, file, piped, appends="-a" in words)
        elif name in ("cp", "mv") and len(files) == 2:
            is_folder = files[1].endswith("/") or self._path(command, files[1]).is_dir()
            copy = f"{files[1]}/{Path(files[0]).name}" if is_folder else files[1]
            self._write(command, copy, self._read(command, files[0]))
            if name == "mv":
                self._files.pop(self._path(command, files[0]), None)
        elif is_known(program) and isinstance(self._files.get(self._path(command, program)), Step):
            self.notes.append(
                Skipped(command.line, f"a build does not run {name}. `scons run` does")
            )
            return None
        else:
            raise Unconvertible(f"'{name}' is not mlir-opt, mlir-translate, opt, llc or clang")
        if not stdout:
            return piped
        self._write(command, stdout, piped, command.appends)
        return None

    def _add_text(self, command: Command, program: str, stdout: str | None) -> str:
        """Under the script's name for it if it has one, as a header must be."""
        name = Path(f"line{command.line}.mlir")
        if program == "cat" and stdout:
            path = self._path(command, stdout)
            name = Path(self._name(path) if path.is_relative_to(self.root) else path.name)
        return self._keep(name, known(command.text or ""))

    def _keep(self, name: Path, text: str) -> str:
        there = self.root / name
        is_there = there.is_file() and there.read_bytes() == text.encode()
        if self.texts.get(str(name), text if is_there else None) != text:
            name = Path(self._unused_name(name))
        self.texts[str(name)] = text
        return str(name)

    def _add_step(
        self, command: Command, name: re.Match[str], piped: Step | str | None
    ) -> Step | None:
        tool = _STAND_INS.get(name[1], name[1])
        if any(map(flags.is_query, command.words)):
            return None
        given = parse_arguments(tool, command.words[1:])
        inputs = [each for each in given.inputs if not _MLIR_LIBRARY.fullmatch(each)]
        is_clang = tool.startswith("clang")
        if len(inputs) > 1 and (not is_clang or {"-c", "-S", "-E"} & {*given.flags}):
            raise Unconvertible(
                f"{name[0]} has several inputs: {', '.join(map(known, inputs))}. Give it one"
            )
        found = [piped if file == "-" else self._read(command, file) for file in inputs]
        sources = list(filter(None, found or [piped]))
        if not sources or len(sources) < len(found):
            raise Unconvertible(f"{name[0]} has no input that is converted")
        release = int(name[2]) if name[2] else None
        if tool.endswith("runner"):
            self._add_runner(command, given, sources)
            return None
        if is_clang:
            step = self._clang_step(command, tool, given, sources)
        else:
            step = Step(command.line, tool, release, sources, self._flags(command, given, tool))
        if tool != name[1]:
            self.notes.append(Skipped(command.line, f"the pinned {tool} stands in for {name[1]}"))
        self.steps.append(step)
        output = given.output or _default_output(step, name[1], inputs)
        if output in ("-", "/dev/stdout", "/dev/null"):
            return step
        self._write(command, output, step)
        return None

    def _add_runner(self, command: Command, given: Arguments, sources: list[Step | str]) -> None:
        runner = read_runner(given.flags)
        llvm = Step(command.line, "mlir-translate", None, sources, ["--mlir-to-llvmir"])
        own = (each for each in runner.libraries if not _MLIR_LIBRARY.fullmatch(each))
        inputs = [llvm, *(self._read(command, each) for each in own)]
        inputs.append(self._keep(Path("runner_main.c"), runner.main))
        linking = Arguments(runner.clang_flags, runner.libraries)
        self.steps += [llvm, self._clang_step(command, "clang", linking, inputs)]
        note = "a program stands in for mlir-runner. `scons run` runs it"
        self.notes.append(Skipped(command.line, note))

    def _flags(self, command: Command, given: Arguments, tool: str) -> list[str]:
        def from_root(file: re.Match[str]) -> str:
            path = self._path(command, file[0])
            if isinstance(made := self._files.get(path), Step):
                raise Unconvertible(
                    f"a flag names {file[0]}, which line {made.line} makes. Write this step as a "
                    "Stage with that in its files="
                )
            return made or (self._name(path) if path.is_file() else file[0])

        words = [re.sub(r"[\w./-]+\.\w+", from_root, known(word)) for word in given.flags]
        try:
            return flags.from_words(words) if tool == "mlir-opt" else words
        except ValueError as error:
            raise Unconvertible(f"it {error}") from None

    def _clang_step(
        self, command: Command, tool: str, given: Arguments, sources: list[Step | str]
    ) -> Step:
        """Without what finds the libraries of the user's own LLVM and CUDA."""
        words = given.flags
        named = (f"-l{found[1]}" for found in map(_MLIR_LIBRARY.fullmatch, given.inputs) if found)
        words += [word for word in named if word not in words]
        if _ASYNC_RUNTIME in words:  # scripts list it by habit
            note = "libmlir_async_runtime is left out, so code of the async dialect will not link"
            self.notes.append(Skipped(command.line, note))
            words = [word for word in words if word != _ASYNC_RUNTIME]
        made = {word: self._library_made(command, word, words) for word in words}
        sources = [*sources, *filter(None, made.values())]
        words = [word for word in words if not made[word]]
        if "-lmlir_cuda_runtime" in words:
            words = [word for word in words if word not in ("-lcuda", "-lcudart")]
        if all(_USUAL_LIBRARY.fullmatch(word) for word in words if word.startswith("-l")):
            words = [word for word in words if not re.match(r"-L|-Wl,-+rpath|-rpath", word)]
        paths = ((word, _PATH_FLAG.fullmatch(known(word))) for word in words)
        words = [f[1] + self._name(self._path(command, f[2])) if f else word for word, f in paths]
        return Step(command.line, tool, None, sources, words)

    def _library_made(self, command: Command, flag: str, flags: Sequence[str]) -> Step | str | None:
        """The step that an -l means. The file that it names would be from the script's last run."""
        if not flag.startswith("-l"):
            return None
        folders = (word[2:] for word in flags if word.startswith("-L") and is_known(word))
        paths = (self._path(command, f"{folder}/lib{flag[2:]}.so") for folder in folders)
        return next(filter(None, map(self._files.get, paths)), None)

    def _read(self, command: Command, file: str) -> Step | str:
        path = self._path(command, file)
        if path not in self._files and path.is_dir():
            raise Unconvertible(f"{file} is a folder. Name the files")
        if line := self._echoed.get(path):
            why = f"a step reads what it writes to {file}. Make that a file of the project"
            self.skipped.append(Skipped(line, why))
        elif path not in self._files and not os.path.lexists(path):
            if re.search(r"[*?]", file):
                raise Unconvertible(f"{file} is a pattern. List the files")
            self.missing.append(file)
            self.notes.append(Skipped(command.line, f"{file} is not there, and no step makes it"))
        return self._files.get(path) or self._name(path)

    def _write(
        self, command: Command, file: str, content: Step | str | None, appends: bool = False
    ) -> None:
        """Without `content`, it is a log."""
        if not content:
            return
        if appends:
            raise Unconvertible(f"it appends to {known(file)}. Write a file of its own")
        path = self._path(command, file)
        self._files[path] = content
        self._echoed.pop(path, None)
        if isinstance(content, Step):
            self._first_names.setdefault(content, path)

    def _unused_name(self, wanted: Path) -> str:
        """A script may write one file many times, and the project may have files of the user's."""
        taken = {"build/runtime", "SConstruct", *self.texts, *(step.output for step in self.steps)}
        path, number = wanted, 1
        while str(path) in taken or os.path.lexists(self.root / path):
            number += 1
            path = wanted.with_name(f"{wanted.stem}-{number}{wanted.suffix}")
        return str(path)

    def _path(self, command: Command, file: str) -> Path:
        return Path(os.path.normpath(known(str(command.folder / file))))

    def _name(self, path: Path) -> str:
        is_near = len(Path(os.path.commonpath([path, self.root])).parts) > 1
        return os.path.relpath(path, self.root) if is_near else str(path)


def _tool_named(variable: re.Match[str]) -> str:
    name = variable[1].lower().replace("_", "-").replace("xx", "++")
    return name if _TOOL.fullmatch(name) else variable[0]


def _default_output(step: Step, program: str, inputs: Sequence[str]) -> str:
    if step.is_program or "-shared" in step.arguments:
        return "a.out"
    is_clang = step.tool.startswith("clang") and "-E" not in step.arguments
    if inputs and inputs[0] != "-" and (is_clang or step.tool == "llc" or program == "llvm-as"):
        beside = Path(inputs[0]).with_name(Path(inputs[0]).stem + _suffix(step))
        return beside.name if is_clang else str(beside)
    return "-"


def _suffix(step: Step) -> str:
    words = " ".join(step.arguments)
    if step.is_program:
        return ""
    if step.tool.startswith("mlir"):
        return ".ll" if "-to-llvmir" in words else ".mlir"
    if step.tool == "opt" or "-emit-llvm" in step.arguments:
        return ".ll" if "-S" in step.arguments else ".bc"
    return ".o" if "-filetype=obj" in words or "-c" in step.arguments else ".s"
