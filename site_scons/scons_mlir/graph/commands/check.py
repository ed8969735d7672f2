"""The `check` command: the executables that it needs, and the step that compares them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from scons_mlir import backends
from scons_mlir.backends import scheduling
from scons_mlir.backends.target import Target
from scons_mlir.commands.check.runs import Runner
from scons_mlir.commands.check.tracing import HEADER, ChoosePlain, add_tracing
from scons_mlir.commands.check.verdict import Check, Tracing
from scons_mlir.commands.machines.machine import Machine
from scons_mlir.errors import UserError
from scons_mlir.graph import aliases, runner
from scons_mlir.graph.commands.recorded import recorded_results
from scons_mlir.graph.console import put
from scons_mlir.graph.lowering import pipelines
from scons_mlir.graph.lowering.built import Built
from scons_mlir.graph.lowering.checkpoint import link_checkpoint
from scons_mlir.graph.lowering.layout import Layout
from scons_mlir.graph.lowering.native import link_executable
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.kernels.trial import Takes
from scons_mlir.stage import Makes, Pipeline, Stage

_TRACE = Stage("trace", function=add_tracing, files=[HEADER], suffix=".o")


def add_check(
    env: Any, built: Built, emulator: Sequence[Any], for_model: Callable[[Pipeline], Pipeline]
) -> None:
    """`for_model` gives a pipeline this model's export and era, but not the user's changes."""
    runners = _Runners(env, built, emulator)
    layout, cpu = built.layout, backends.find_target("cpu")
    subject = runners.link("runner", built.executable.path, layout.objects(), layout.target)

    recorded, arguments = recorded_results(
        env, layout.sources[0], aliases.arguments(), runners.nodes
    )
    reference = recorded or _other_build(runners, layout, cpu, for_model)
    linalg = layout.made.get(Makes.LINALG) or _first_mlir(layout)
    tracing = _tracing(runners, layout, cpu)
    kernels = layout.made.get(Makes.KERNELS)
    check = Check(subject, reference, tracing, Path(linalg.path), kernels and Path(kernels.path))

    def compare() -> int:
        aliases.announce_emulator(built.executable, emulator)
        try:
            for line in check.run(arguments):
                put(line)
        except (UserError, ConnectionError) as error:
            return aliases.report(error)
        return 0

    needs = [built.executable, *emulator, *runners.nodes]
    env.Alias("check", aliases.always(env, f"check {built.executable.path}", needs, compare))


def _first_mlir(layout: Layout) -> Any:
    """In a pipeline of the user's own, it still has the model's float types."""
    return next((n for n in layout.outputs.values() if n.suffix == ".mlir"), layout.sources[0])


def _other_build(
    runners: "_Runners", layout: Layout, cpu: Target, for_model: Callable[[Pipeline], Pipeline]
) -> Runner:
    """A build that is compared with itself could never fail."""
    is_variant = layout.pipeline.name not in ("tuned", "reference")
    for name, title in (("reference", "plain loops on the CPU"), ("tuned", "the tuned pipeline")):
        other = for_model(pipelines.pipeline_for(name, cpu, layout.sources))
        if is_variant or [stage.name for stage in other] != [s.name for s in layout.pipeline]:
            target = pipelines.with_runtime_for(other, cpu, layout.sources)
            objects = Layout(runners.env, runners.folder, target, other, layout.sources).objects()
            return runners.link("reference", title, objects, target, is_judge=True)
    raise UserError(
        "this model already runs as plain loops on the CPU, so no other build can check it. Save "
        "its inputs and results beside it, in a .npz of the same name, as in0, … and out0, …."
    )


def _tracing(runners: "_Runners", layout: Layout, cpu: Target) -> Tracing | None:
    last = [layout.outputs[stage.name] for stage in layout.kernel_stages()[-1:]]
    if not (
        {Makes.KERNELS, Makes.SCHEDULED} <= layout.made.keys() and {*last} & {*layout.objects()}
    ):
        return None
    kernels, (compiled,) = layout.made[Makes.KERNELS], last
    program = [node for node in layout.objects() if node is not compiled]
    choose = scheduling.choose_stage(scheduling.plain, Path(scheduling.__file__).parent)
    choose = choose.change(reads=[], function=ChoosePlain(scheduling.plain, takes=Takes.LOOPS))
    stages = Pipeline("plain", [choose, *cpu.kernel_stages[1:]])
    (plain,) = Layout(runners.env, runners.folder, cpu, stages, [kernels]).objects()

    def traced(name: str, object: Any, target: Target, is_judge: bool = False) -> Runner:
        wrapped = add_rule(runners.env, _TRACE, runners.folder / f"{name}.o", [kernels, object])
        return runners.link(name, name, [*program, wrapped], target, is_judge)

    return Tracing(
        traced("traced", compiled, layout.target),
        traced("traced-plain", plain, cpu, is_judge=True),
        Path(layout.made[Makes.SCHEDULED].path),
    )


class _Runners:
    """Links objects with the generic runner, whatever main the program itself has."""

    def __init__(self, env: Any, built: Built, emulator: Sequence[Any]) -> None:
        self.env = env
        self.folder = built.layout.folder / "check"
        self.emulator = emulator
        self.nodes = (
            [link_checkpoint(env, built.checkpoint, self.folder)] if built.checkpoint else []
        )

    def link(
        self, name: str, title: str, objects: Sequence[Any], target: Target, is_judge: bool = False
    ) -> Runner:
        """A judge is compiled for this machine's CPU, so it stays here."""
        self.nodes += link_executable(self.env, self.folder / name, objects, [], target.device)
        machine = Machine() if is_judge else runner.machine()
        return Runner(title, runner.program_at(self.folder / name, self.emulator), machine)
