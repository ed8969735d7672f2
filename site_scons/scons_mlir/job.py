"""One run of a stage: its files, and the tools that it may call.

Stages are not signed with this file. What can change an output belongs in passes.py.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scons_mlir.errors import UserError
from scons_mlir.files import replacing
from scons_mlir.passes import apply_passes, opt_arguments
from scons_mlir.releases import spelled_for
from scons_mlir.stage import Stage, Transform

if TYPE_CHECKING:
    from scons_mlir.toolchain import Toolchain

LONGEST_DIAGNOSTIC = 40  # lines
LONGEST_LINE = 400  # a diagnostic may quote a line that holds a whole weight
#: In bytes. A parser that cannot get past an error may repeat it for ever.
_MOST_DIAGNOSTICS = 256 * 2**20
#: How MLIR 21 prints a gpu.launch that has shared memory, which it cannot read back.
_MISPRINTED = b"(<block argument> of type"
_CAST = "unrealized_conversion_cast"


class ToolFailure(UserError):
    """A pinned tool failed."""

    def __init__(self, diagnostic: str, toolchain: Toolchain, rerun: str, call: Call) -> None:
        super().__init__(f"{diagnostic}\nrerun: {rerun}")
        self.diagnostic = diagnostic
        self.toolchain = toolchain
        self.call = call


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
            said = opened.enter_context(ThreadPoolExecutor(1)).submit(_read_diagnostics, reading)
            opened.callback(os.close, writing)
            done = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=writing, env=self.environment, **feed
            )
        done.stderr = said.result()
        return done


def _read_diagnostics(descriptor: int) -> bytes:
    """Closing the pipe ends a tool that goes on writing."""
    with os.fdopen(descriptor, "rb") as pipe:
        said = pipe.read(_MOST_DIAGNOSTICS)
    return b"its diagnostics did not end\n" + said if len(said) == _MOST_DIAGNOSTICS else said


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
    #: Files that it turned out to read. Only a rule that is told to expect them takes notice.
    found: list[Path] = field(default_factory=list)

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
        chain = self._toolchain(toolchain)
        call = Call(chain.tool(tool), words, self._environment([*needs, chain.name]), stdin)
        done = call.run()
        if done.returncode == 0:
            return done.stdout
        names = ",".join([chain.name, *needs])
        command = [our_command(), "toolchain", "run", names, "--", tool]
        diagnostic, rerun = self._describe_failure(call, done, command)
        raise ToolFailure(diagnostic, chain, rerun, call)

    def keep(self, content: Path | bytes) -> Path:
        """A file that holds this text, for a person to look at after a failure."""
        if isinstance(content, Path):
            return content
        kept, _ = kept_after_failure(self.target)
        with replacing(kept) as partial:
            partial.write_bytes(content)
        return kept

    def opt(
        self,
        text: Path | bytes,
        passes: Sequence[str | Transform] = (),
        *,
        generic: bool = False,
        toolchain: str | None = None,
        needs: Sequence[str] = (),
    ) -> bytes:
        arguments = [f"--load-pass-plugin={plugin}" for plugin in self.plugins]
        with spelled_for(self._toolchain(toolchain).version, text, passes) as (given, steps):
            arguments += opt_arguments(steps, generic)
            printed = self.run(
                "mlir-opt", *arguments, stdin=given, toolchain=toolchain, needs=needs
            )
        if not generic and _MISPRINTED in printed:
            return self.opt(text, passes, generic=True, toolchain=toolchain, needs=needs)
        return printed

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
        raise UserError("{}\nrerun: {}".format(*self._describe_failure(call, done, [str(program)])))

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
    ) -> tuple[str, str]:
        """The diagnostic, and a command that repeats the failure."""
        name = call.program.name
        diagnostic = done.stderr.decode(errors="replace").strip()
        if done.returncode < 0:
            diagnostic = f"{name} died: {signal.strsignal(-done.returncode)}\n{diagnostic}"
        diagnostic = diagnostic or f"{name} exited with status {done.returncode}"
        rerun = shlex.join([*command, *call.arguments]).replace(str(self.output), str(self.target))
        if call.stdin:
            kept = self.keep(call.stdin)
            diagnostic = diagnostic.replace("<stdin>", str(kept))
            rerun += f" < {shlex.quote(str(kept))}"
        return _shorten(diagnostic), rerun


def perform(stage: Stage, job: Job) -> None:
    job.files = stage.files
    for path in inputs_beside(stage):
        if not path.exists():
            raise UserError(f"there is no file {path}. Paths start from the SConscript's folder.")
    if stage.function:
        stage.function(job)
    elif stage.tool:
        job.output.write_bytes(_run_tool(stage.tool, stage, job))
    else:
        job.output.write_bytes(apply_passes(stage, job))
    if not job.output.is_file():
        raise UserError("its function did not write job.output")
    if stage.removes:
        _check_removed(stage.removes, job)


def inputs_beside(stage: Stage) -> list[Path]:
    """The files that a stage names, plugins aside."""
    transforms = [step.path for step in stage.passes if isinstance(step, Transform)]
    named = [*stage.files, *transforms, stage.tool, *stage.arguments]
    return [path for path in named if isinstance(path, Path)]


def kept_after_failure(target: Path) -> tuple[Path, Path]:
    """The text that a tool refused, and the reproducer of a pass."""
    return target.with_suffix(".failed.mlir"), target.with_suffix(".reproducer.mlir")


def our_command() -> str:
    beside_python = Path(sys.executable).with_name("scons-mlir")
    if shutil.which("scons-mlir") or not beside_python.exists():
        return "scons-mlir"
    return str(beside_python).removeprefix(f"{Path.cwd()}/")


def _run_tool(tool: str | Path, stage: Stage, job: Job) -> bytes:
    if isinstance(tool, Path):
        job.files = [*job.files, tool]
    else:
        chain = job.toolchains[str(stage.toolchain)]
        chain.install()
        try:
            chain.tool(tool)
        except UserError as error:
            raise UserError(
                f"{error}\nPATH is never searched. For a program of your own, give its path: "
                f'tool="path/to/{tool}".'
            ) from None
    output = job.run(tool, *stage.arguments, stdin=job.source, needs=stage.needs)
    if not output:  # an empty file would pass for an empty module
        raise UserError(f"{Path(tool).name} printed nothing. Make it write to standard output.")
    return output


def _check_removed(removes: Sequence[str], job: Job) -> None:
    """Passes skip what they do not know and still exit 0."""
    names = "|".join(
        rf"{re.escape(name.removeprefix('builtin.'))}(?![\w.])"
        if "." in name or name == _CAST
        else rf"{re.escape(name)}\.\w[\w.]*"
        for name in removes
    )
    leftover = re.compile(rf'^ *(?:%[^=\n]*= )?"?(?:builtin\.)?({names}).*', re.MULTILINE)
    text = job.output.read_text(encoding="utf-8", errors="replace")
    if found := leftover.search(text):
        line = text.count("\n", 0, found.start()) + 1
        advice = "Write the model without it, or add a pass that lowers it to this stage."
        if found[1] == _CAST:
            advice = "The op that makes or uses this value was not converted. Add a pass that does."
        raise UserError(
            f"{job.keep(text.encode())}:{line}: '{found[1]}' is still there: no pass lowered it.\n"
            f"  {found[0].strip()[:LONGEST_LINE]}\n{advice}"
        )


def _shorten(diagnostic: str) -> str:
    lines = diagnostic.splitlines()
    shown = [line[:LONGEST_LINE] for line in lines[:LONGEST_DIAGNOSTIC]]
    if len(lines) > len(shown):
        shown.append(f"... and {len(lines) - len(shown)} more lines")
    return "\n".join(shown)
