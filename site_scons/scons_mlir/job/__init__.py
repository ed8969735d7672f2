"""One run of a stage: its files, and the tools that it may call.

Stages are not signed with this file. What can change an output belongs in opt.py.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scons_mlir import ir
from scons_mlir.errors import NO_ROOM, UserError
from scons_mlir.ir import Module
from scons_mlir.job.opt import NOT_NESTED, as_flags, opt_commands
from scons_mlir.job.reads import Reads
from scons_mlir.job.releases import spelled_for
from scons_mlir.job.transforms import loadable
from scons_mlir.stage import Stage as Stage
from scons_mlir.stage import Transform, flags
from scons_mlir.system import processes
from scons_mlir.system.files import replacing

if TYPE_CHECKING:
    from scons_mlir.job.units import Units
    from scons_mlir.toolchain import Toolchain

LONGEST_DIAGNOSTIC = 40  # lines
LONGEST_LINE = 400  # a diagnostic may quote a line that holds a whole weight
#: In bytes. A parser that cannot get past an error may repeat it for ever.
_MOST_DIAGNOSTICS = 256 * 2**20
#: How MLIR 21 prints a gpu.launch that has shared memory, which it cannot read back.
_MISPRINTED = b"(<block argument> of type"
#: How transform.print begins. It writes to standard output, in front of the module.
_PRINTER = b"[[[ IR printer:"
_LINKED_IN = 32 * 2**20  # bytes, at most, that the C++ library adds
_ENDLESS = b"its diagnostics did not end\n"
_KILLED = {
    signal.SIGKILL: "was killed, as for lack of memory or past `ulimit -t`. Try with -j1",
    signal.SIGTERM: "was told to stop by another program",
    signal.SIGXCPU: "ran past its limit of CPU time. Raise it with `ulimit -t`",
}
_NO_MEMORY = (b"LLVM ERROR: out of memory", b"std::bad_alloc")


class ToolFailure(UserError):
    """A pinned tool failed."""

    def __init__(
        self,
        diagnostic: str,
        toolchain: Toolchain,
        rerun: str,
        call: Call,
        hit_limit: bool,
        printed: str = "",
    ) -> None:
        super().__init__(f"{printed}{diagnostic}\nrerun: {rerun}")
        #: By transform.print, before the failure.
        self.printed = printed
        self.rerun = rerun
        self.diagnostic = diagnostic
        self.toolchain = toolchain
        self.call = call
        #: Another run would take as long, and end in the same way.
        self.hit_limit = hit_limit


@dataclass(frozen=True)
class Call:
    program: Path
    arguments: Sequence[str]
    environment: Mapping[str, str]
    stdin: Path | bytes

    def run(self, *more: str) -> subprocess.CompletedProcess[bytes]:
        from concurrent.futures import ThreadPoolExecutor

        command = [str(self.program), *self.arguments, *more]
        with contextlib.ExitStack() as opened:
            feed: dict[str, Any] = {"input": self.stdin}
            if isinstance(self.stdin, Path):
                feed = {"stdin": opened.enter_context(self.stdin.open("rb"))}
            reading, writing = os.pipe()
            said = opened.enter_context(ThreadPoolExecutor(1)).submit(read_diagnostics, reading)
            opened.callback(os.close, writing)
            done = processes.run(
                command, stdout=subprocess.PIPE, stderr=writing, env=self.environment, **feed
            )
        done.stderr = said.result()
        return done


def read_diagnostics(descriptor: int) -> bytes:
    """Closing the pipe ends a tool that goes on writing."""
    with os.fdopen(descriptor, "rb") as pipe:
        said = pipe.read(_MOST_DIAGNOSTICS)
    return _ENDLESS + said if len(said) == _MOST_DIAGNOSTICS else said


def _limit_reached(done: subprocess.CompletedProcess[bytes]) -> str | None:
    """LLVM takes each of these for a bug of its own, and asks for a report."""
    if done.returncode == -signal.SIGXFSZ:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    for number in NO_ROOM:
        if os.strerror(number).encode() in done.stderr:
            raise OSError(number, os.strerror(number))
    if any(words in done.stderr for words in _NO_MEMORY):
        return "ran out of memory. Free some, raise `ulimit -v`, or build with -j1"
    return next((how for number, how in _KILLED.items() if number == -done.returncode), None)


@dataclass
class Job:
    sources: Sequence[Path]
    #: Where to write. It takes the target's place only when the stage succeeds.
    output: Path
    #: The target itself, for naming files that are kept after a failure.
    target: Path
    #: The stage's own toolchain first, then those that it needs.
    toolchains: Mapping[str, Toolchain]
    #: Lines for the user, shown even when the output comes from the cache.
    notes: list[str] = field(default_factory=list)
    #: The stage's `files`.
    files: Sequence[Path] = ()
    #: The stage's `plugins`, built.
    plugins: Sequence[Path] = ()
    #: What it has turned out to read, if it is watched.
    reads: Reads = field(default_factory=Reads)
    #: For a stage that is `per_kernel`.
    units: Units | None = None
    #: The texts that `opt` gets hold modules side by side, and the passes are for each of those.
    is_nested: bool = False
    #: Runs a call in a tool that is loaded already, if it can.
    warm: Callable[[Call], subprocess.CompletedProcess[bytes] | None] | None = None

    @property
    def source(self) -> Path:
        return self.sources[0]

    def run(
        self,
        tool: str | Path,
        *arguments: str | Path,
        stdin: Path | bytes = b"",
        toolchain: str | None = None,
        needs: Sequence[str] = (),
    ) -> bytes:
        """Runs a pinned tool, or one of `files`, and returns its standard output.

        Tools get their input on standard input, so no file's name can reach what they write.
        """
        words = [str(argument) for argument in arguments]
        if "/" in str(tool) or isinstance(tool, Path):
            if Path(tool).absolute() not in self.files:  # or no rebuild would follow its change
                raise UserError(f"to run {tool}, list it in files= and take it from job.files")
            return self._run_own(Path(tool).absolute(), words, stdin, needs)
        return self._run_pinned(str(tool), words, stdin, toolchain, needs).stdout

    def _run_pinned(
        self,
        tool: str,
        words: Sequence[str],
        stdin: Path | bytes,
        toolchain: str | None,
        needs: Sequence[str],
    ) -> subprocess.CompletedProcess[bytes]:
        chain = self._toolchain(toolchain)
        call = Call(chain.tool(tool), words, self._environment([*needs, chain.name]), stdin)
        done = (self.warm and self.warm(call)) or call.run()
        if done.returncode == 0:
            return done
        names = ",".join([chain.name, *needs])
        command = [our_command(), "toolchain", "run", names, "--", tool]
        diagnostic, rerun, hit_limit = self._describe_failure(call, done, command)
        printed = done.stdout.decode(errors="replace") if _PRINTER in done.stdout else ""
        raise ToolFailure(diagnostic, chain, rerun, call, hit_limit, printed)

    def _run_opt(
        self, words: list[str], stdin: Path | bytes, toolchain: str | None, needs: Sequence[str]
    ) -> bytes:
        """What a transform script prints, its remarks, and what flags ask to see become notes."""

        def run(words: list[str]) -> subprocess.CompletedProcess[bytes]:
            return self._run_pinned("mlir-opt", words, stdin, toolchain, needs)

        if not any("transform-interpreter" in word or flags.has_a_report(word) for word in words):
            return run(words).stdout
        if b"transform.print" in (stdin if isinstance(stdin, bytes) else stdin.read_bytes()):
            words = [*words, "--mlir-disable-threading"]  # several scripts would print at once
        done = run(words)
        output, said = done.stdout, done.stderr
        if _PRINTER in output:
            with tempfile.NamedTemporaryFile() as file:
                run([*words, "-o", file.name])
                output = Path(file.name).read_bytes()
            readable = [word for word in words if word != "--mlir-print-op-generic"]
            said = run([*readable, "-o", os.devnull]).stdout + said
        if note := said.decode(errors="replace").strip():
            self.notes.append(re.sub(r"(?m)^<stdin>:\d+:\d+: ", "", note))
        return output

    def keep(self, content: Path | bytes) -> Path:
        """A file that holds this text, for a person to look at after a failure."""
        if isinstance(content, Path):
            return content
        kept = kept_after_failure(self.target)[0]
        with replacing(kept) as partial:
            partial.write_bytes(content)
        return kept

    def opt(
        self,
        text: Path | bytes | str | Module,
        passes: Sequence[str | Transform] = (),
        *,
        generic: bool = False,
        toolchain: str | None = None,
        needs: Sequence[str] = (),
    ) -> bytes:
        text = str(text).encode() if isinstance(text, Module | str) else text
        passes = flags.with_flags_apart([passes] if isinstance(passes, str) else passes)
        plugins = [f"--load-pass-plugin={plugin}" for plugin in self.plugins]
        version = self._toolchain(toolchain).version
        try:
            with (
                loadable(passes, kept_after_failure(self.target)[2]) as loaded,
                spelled_for(version, text, loaded) as (given, steps),
            ):
                for words in opt_commands(steps, generic, self.is_nested):
                    given = printed = self._run_opt([*plugins, *words], given, toolchain, needs)
        except ToolFailure as failure:
            nesting = passes if self.is_nested else as_flags(passes)
            if NOT_NESTED not in failure.diagnostic or nesting == passes:
                raise
            kept_after_failure(self.target)[0].unlink(missing_ok=True)
            return self.opt(text, nesting, generic=generic, toolchain=toolchain, needs=needs)
        if not generic and _MISPRINTED in printed:
            return self.opt(text, passes, generic=True, toolchain=toolchain, needs=needs)
        return printed

    def read(
        self, text: Path | bytes | str | Module, passes: Sequence[str | Transform] = ()
    ) -> Module:
        """As ops, after these passes."""
        return ir.parse(self.opt(text, passes, generic=True).decode())

    def _run_own(
        self, program: Path, arguments: Sequence[str], stdin: Path | bytes, needs: Sequence[str]
    ) -> bytes:
        environment = {"LC_ALL": "C"} | self._environment(needs)
        environment["PATH"] = os.defpath  # it may be a script
        if temporary := os.environ.get("TMPDIR"):
            environment["TMPDIR"] = temporary
        call = Call(program, arguments, environment, stdin)
        try:
            done = call.run()
        except OSError as error:
            raise UserError(
                f"cannot run {program}: {error.strerror}. "
                "It must be an executable, or an executable script with a working #! line."
            ) from None
        if done.returncode == 0:
            return done.stdout
        diagnostic, rerun, _ = self._describe_failure(call, done, [str(program)])
        raise UserError(f"{diagnostic}\nrerun: {rerun}")

    def _toolchain(self, name: str | None) -> Toolchain:
        name = name or next(iter(self.toolchains), "new")
        if name not in self.toolchains:
            raise UserError(f"it uses toolchain '{name}', so name that in toolchain= or needs=")
        return self.toolchains[name]

    def _environment(self, toolchains: Sequence[str]) -> dict[str, str]:
        environment: dict[str, str] = {}
        for name in toolchains:
            environment |= self._toolchain(name).environment()
        return environment

    def _describe_failure(
        self, call: Call, done: subprocess.CompletedProcess[bytes], command: list[str]
    ) -> tuple[str, str, bool]:
        """The diagnostic, a command that repeats the failure, and whether it was at a limit."""
        name = call.program.name
        diagnostic = done.stderr.decode(errors="replace").strip()
        if done.returncode == -signal.SIGBUS or b"Bus error" in done.stderr:
            self._require_room()
        if limit := _limit_reached(done):
            diagnostic = f"{name} {limit}."
        elif done.returncode < 0:
            diagnostic = f"{name} died: {signal.strsignal(-done.returncode)}\n{diagnostic}"
        diagnostic = diagnostic or f"{name} exited with status {done.returncode}"
        rerun = shlex.join([*command, *call.arguments]).replace(str(self.output), str(self.target))
        if call.stdin:
            kept = self.keep(call.stdin)
            diagnostic = diagnostic.replace("<stdin>", str(kept))
            rerun += f" < {shlex.quote(str(kept))}"
        return _shorten(diagnostic), rerun, bool(limit) or done.stderr.startswith(_ENDLESS)

    def _require_room(self) -> None:
        """A linker maps its output into memory, where a full disk is a bus error."""
        size = _LINKED_IN + sum(path.stat().st_size for path in self.sources)
        with tempfile.TemporaryFile(dir=self.output.parent) as trial:
            os.posix_fallocate(trial.fileno(), 0, size)


def kept_after_failure(target: Path) -> list[Path]:
    """The text that a tool refused, the reproducer of a pass, and the copy of a script."""
    return [target.with_suffix(f".{kind}.mlir") for kind in ("failed", "reproducer", "script")]


def our_command() -> str:
    beside_python = Path(sys.executable).with_name("scons-mlir")
    if shutil.which("scons-mlir") or not beside_python.exists():
        return "scons-mlir"
    return str(beside_python).removeprefix(f"{Path.cwd()}/")


def _shorten(diagnostic: str) -> str:
    lines = diagnostic.splitlines()
    shown = [line[:LONGEST_LINE] for line in lines[:LONGEST_DIAGNOSTIC]]
    if len(lines) > len(shown):
        shown.append(f"... and {len(lines) - len(shown)} more lines")
    return "\n".join(shown)
