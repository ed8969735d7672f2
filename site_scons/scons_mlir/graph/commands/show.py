"""The `show` command: prints a stage's output, or the kernels' PTX, C++ or assembly."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.console import put
from scons_mlir.graph.lowering.layout import Layout
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.rule import say
from scons_mlir.job import Job


def add_show(env: Any, layout: Layout) -> None:
    if "show" not in COMMAND_LINE_TARGETS:
        return
    until = variables.given("until")
    stages = [layout.pipeline[until]] if until else list(layout.pipeline)
    nodes = [layout.outputs[stage.name] for stage in stages]
    texts = [node for node in nodes if (node.suffix != ".o" if until else node.suffix == ".cpp")]
    if texts:
        _add_printing(env, layout, texts[-1:], path_of(texts[-1]).read_text)
        return
    kernels = [layout.outputs[stage.name] for stage in layout.kernel_stages()]
    nodes = kernels if kernels and not until else nodes
    _add_printing(
        env, layout, nodes, lambda: _machine_code(list(map(path_of, nodes)), layout.target)
    )


def _add_printing(env: Any, layout: Layout, needs: list[Any], text: Callable[[], str]) -> None:
    def work() -> int:
        try:
            put(text().rstrip())
        except UserError as error:
            say(f"error: {error}", sys.stderr)
            return 1
        return 0

    env.Alias("show", aliases.always(env, f"show {project().short(layout.folder)}", needs, work))


def _machine_code(files: list[Path], target: Target) -> str:
    from scons_mlir.commands.report.assembly import disassemble
    from scons_mlir.commands.report.kernels import find_kernels
    from scons_mlir.commands.report.steps import Step

    toolchains = {name: project().toolchains[name] for name in ("new", *target.device.needs)}
    job = Job([], files[-1], files[-1], toolchains)
    steps = [Step(file.name, file) for file in files]
    kernels = find_kernels(steps)
    target.inspect(job, kernels, files)
    listings = [kernel.listings["PTX"] for kernel in kernels if kernel.listings.get("PTX")]
    return "\n\n".join(listings or disassemble(job, steps).values())
