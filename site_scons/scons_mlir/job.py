"""One run of a stage: its files, and the pinned tools that it may call."""

from __future__ import annotations

import itertools
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from scons_mlir import ir
from scons_mlir.errors import UserError
from scons_mlir.stage import Stage, Transform

if TYPE_CHECKING:
    from scons_mlir.toolchain import Toolchain

LONGEST_DIAGNOSTIC = 40  # lines
LONGEST_LINE = 400  # a diagnostic may quote a line that holds a whole weight


class ToolFailure(UserError):
    def __init__(self, diagnostic: str, toolchain: Toolchain, rerun: str) -> None:
        super().__init__(f"{diagnostic}\nrerun: {rerun}")
        self.diagnostic = diagnostic
        self.toolchain = toolchain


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

    @property
    def source(self) -> Path:
        return self.sources[0]

    def run(
        self,
        tool: str,
        *arguments: str | Path,
        stdin: Path | bytes = b"",
        toolchain: str | None = None,
        needs: Sequence[str] = (),
    ) -> bytes:
        """Runs a pinned tool and returns its standard output.

        Tools get their input on standard input, so no file's name can reach what they write.
        """
        chain = self.toolchains[toolchain or next(iter(self.toolchains))]
        environment: dict[str, str] = {}
        for name in (*needs, chain.name):
            environment |= self.toolchains[name].environment()
        command = [tool, *map(str, arguments)]
        done = subprocess.run(
            [chain.tool(tool), *command[1:]],
            input=stdin.read_bytes() if isinstance(stdin, Path) else stdin,
            capture_output=True,
            env=environment,
        )
        if done.returncode == 0:
            return done.stdout
        diagnostic = done.stderr.decode(errors="replace").strip()
        if done.returncode < 0:
            diagnostic = f"{tool} died: {signal.strsignal(-done.returncode)}\n{diagnostic}"
        rerun = shlex.join(
            [_our_command(), "toolchain", "run", ",".join([chain.name, *needs]), "--", *command]
        ).replace(str(self.output), str(self.target))
        if stdin:
            kept = self.keep(stdin)
            diagnostic = diagnostic.replace("<stdin>", str(kept))
            rerun += f" < {shlex.quote(str(kept))}"
        raise ToolFailure(_shorten(diagnostic), chain, rerun)

    def keep(self, content: Path | bytes) -> Path:
        """A file that holds this text, for a person to look at after a failure."""
        if isinstance(content, Path):
            return content
        kept = self.target.with_name(f"{self.target.stem}.failed.mlir")
        kept.write_bytes(content)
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
        arguments = ["--mlir-print-op-on-diagnostic=false"]
        if passes:
            arguments.append(f"--pass-pipeline=builtin.module({','.join(map(_spell, passes))})")
        if generic:
            arguments.append("--mlir-print-op-generic")
        return self.run("mlir-opt", *arguments, stdin=text, toolchain=toolchain, needs=needs)


def perform(stage: Stage, job: Job) -> None:
    if stage.function:
        stage.function(job)
    elif stage.tool:
        output = job.run(stage.tool, *stage.arguments, stdin=job.source, needs=stage.needs)
        job.output.write_bytes(output)
    else:
        job.output.write_bytes(_apply_passes(stage, job))
    if stage.removes:
        _check_removed(stage.removes, job)


def _apply_passes(stage: Stage, job: Job) -> bytes:
    """mlir-opt runs before each rewrite, to print the generic form, and last, to verify."""
    text: Path | bytes = job.source
    pending: list[str | Transform] = []
    for is_rewrite, steps in itertools.groupby(stage.passes, callable):
        if not is_rewrite:
            pending = [step for step in steps if not callable(step)]
            continue
        module = ir.parse(job.opt(text, pending, generic=True, needs=stage.needs).decode())
        for rewrite in filter(callable, steps):
            rewrite(module)
        job.notes += module.notes
        text, pending = str(module).encode(), []
    return job.opt(text, pending, needs=stage.needs)


def _check_removed(removes: Sequence[str], job: Job) -> None:
    """Passes skip what they do not know and still exit 0."""
    names = "|".join(
        rf"{re.escape(name.removeprefix('builtin.'))}\b" if "." in name else rf"{name}\.\w[\w.]*"
        for name in removes
    )
    leftover = re.compile(rf'^ *(?:%[^=\n]*= )?"?(?:builtin\.)?({names})', re.MULTILINE)
    text = job.output.read_text(encoding="utf-8")
    if found := leftover.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise UserError(
            f"{job.keep(text.encode())}:{line}: '{found[1]}' is still there: no pass lowered it.\n"
            "Write the model without it, or add a pass that lowers it to this stage."
        )


def _spell(step: str | Transform) -> str:
    if isinstance(step, str):
        return step
    return (
        f'transform-preload-library{{transform-library-paths="{step.path}"}},transform-interpreter'
    )


def _our_command() -> str:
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
