"""The commands `bench` and `tune`, and the profiler that both link."""

import argparse
import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from SCons.Script import ARGLIST, COMMAND_LINE_TARGETS, GetLaunchDir, GetOption

from scons_mlir import ir
from scons_mlir.backends.scheduling import Choose
from scons_mlir.backends.target import Native
from scons_mlir.commands.bench import measure, probes
from scons_mlir.commands.bench.profiler import Profiler
from scons_mlir.commands.machines.machine import Machine
from scons_mlir.commands.tune.candidates import Workshop
from scons_mlir.commands.tune.tuner import Tuner
from scons_mlir.engine.perform import perform
from scons_mlir.errors import UserError
from scons_mlir.graph import aliases, runner
from scons_mlir.graph.console import put
from scons_mlir.graph.lowering.built import Built
from scons_mlir.graph.lowering.checkpoint import link_checkpoint
from scons_mlir.graph.lowering.native import link_executable
from scons_mlir.graph.lowering.schedules import tuning_file_of
from scons_mlir.graph.project import project
from scons_mlir.graph.rules import session
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.rule import add_rule, say
from scons_mlir.job import Job, our_command
from scons_mlir.stage import Stage
from scons_mlir.system.files import replacing
from scons_mlir.system.shipped import PACKAGE
from scons_mlir.toolchain.mirror import without_password

_SOURCES = Path(measure.__file__).parent
_PROBES = Stage("probes", function=probes.add_probes, files=probes.HEADERS, suffix=".o")
_SECRET = re.compile(r"(token|password|passwd|secret|key|auth|credentials?)$", re.IGNORECASE)
_DEFAULT_SIZE = 64
_DEFAULT_BUDGET = 60  # seconds


def add_workbench(env: Any, built: Built) -> None:
    if "bench" in COMMAND_LINE_TARGETS and "tune" in COMMAND_LINE_TARGETS:
        raise UserError("run tune first, and then bench: only a later build uses what tune finds")
    (_add_bench if "bench" in COMMAND_LINE_TARGETS else _add_tune)(env, built)


def _add_bench(env: Any, built: Built) -> None:
    parser = _Parser("bench")
    parser.add_argument("--runs", type=_positive)
    parser.add_argument("--json", action="store_true")
    subject = _Subject(env, built, "bench", parser)
    options, layout = subject.options, built.layout

    def work() -> None:
        kernels = subject.kernels()
        measured = {
            "format": measure.FORMAT,
            "program": built.name,
            "target": layout.target.name,
            "pipeline": layout.pipeline.name,
            **measure.measure(subject.profiler, kernels, options.entry, options.size, options.runs),
            "reproduce": _command_line(),
        }
        text = json.dumps(measured, indent=1)
        saved = layout.folder / "bench.json"
        session.set_aside_if_edited(saved, project().history.stamp(saved))
        with replacing(saved) as file:
            file.write_text(text + "\n")
        session.remember_as_made(saved)
        put(text if options.json else measure.describe(measured))

    subject.add_command(work)


def _add_tune(env: Any, built: Built) -> None:
    parser = _Parser("tune")
    parser.add_argument("--budget", type=_positive, default=_DEFAULT_BUDGET)
    subject = _Subject(env, built, "tune", parser)
    options, layout = subject.options, built.layout
    if not subject.stages:
        raise UserError(
            f"nothing to tune: this build of {built.name} has no kernels to schedule on their own"
        )
    for stage in filter(built.is_overridden, subject.stages):
        raise UserError(f"nothing to tune: '{stage.name}' is overridden, so schedules do nothing")
    first, *later = subject.stages
    file = tuning_file_of(env, layout.folder.parent)

    def work() -> None:
        assert isinstance(first.function, Choose)
        if layout.target.name == "cpu" and subject.profiler.machine.name:
            _require_our_cpu(subject.profiler)
        workshop = Workshop(
            subject.profiler, later, subject.job_for, subject.link_with, subject.kernels()
        )
        choose = replace(first.function, tuning=(file, layout.target.name))  # it may be new
        tuner = Tuner(workshop, choose, file, layout.target.name)
        for line in tuner.run(options.budget, options.entry, options.size):
            say(line)

    subject.add_command(work)


def _require_our_cpu(profiler: Profiler) -> None:
    """Winners are saved by target, and builds for this machine would take them for their own."""
    ours = replace(profiler, machine=Machine(), hardware={})
    here, there = (each.report("--identify")["cpu"] for each in (ours, profiler))
    if here != there:
        raise UserError(
            f"target=cpu is this machine's {here}, and the runner has {there}. Name that one "
            "with target=cpu-<llvm cpu name>, so that its winners are saved apart."
        )


class _Parser(argparse.ArgumentParser):
    """Leaves the options that it does not know to the generic runner."""

    def __init__(self, command: str) -> None:
        super().__init__(command, add_help=False, allow_abbrev=False)
        self.add_argument("--entry")
        self.add_argument("--size", type=_positive, default=_DEFAULT_SIZE)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"args= of {self.prog}: {message}")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of at least 1")
    return int(text)


class _Subject:
    """A program, linked with the profiler in place of its main."""

    def __init__(self, env: Any, built: Built, command: str, parser: _Parser) -> None:
        self._env, self._built, self._command = env, built, command
        layout = built.layout
        if aliases.wants_emulator(layout.target, False, will_run=True, on_runner=True):
            raise UserError(
                f"{command} does not time the emulator, or any stand-in: its speed says nothing "
                "about a GPU. Run it on a machine that has one, or name one with runner=, and "
                "without emulate=yes. `check` tells whether the numbers are right."
            )
        self.options, others = parser.parse_known_args(aliases.arguments())
        #: From 'choose' to the kernels' object file. None in a pipeline without schedules.
        self.stages = layout.kernel_stages()
        folder, objects = layout.folder / "bench", layout.objects()
        if self.stages:
            self._source = layout.outputs[layout.pipeline.inputs(self.stages[0])[0]]
            compiled = layout.outputs[self.stages[-1].name]
            callers = [node for node in objects if node is not compiled]
            probed = add_rule(env, _PROBES, folder / "probed.o", [self._source, *callers])
            objects = [probed, compiled]
        device, path = layout.target.device, folder / "profiler"
        self._nodes = link_executable(env, path, objects, [], device, _profiler_main(device))
        if built.checkpoint:
            self._nodes.append(link_checkpoint(env, built.checkpoint, folder))
        self.profiler = Profiler(runner.program_at(path), runner.machine(), others)

    def add_command(self, work: Callable[[], None]) -> None:
        def reporting() -> int:
            try:
                work()
            except (UserError, OSError) as error:
                return aliases.report(f"{self._command}: {error}")
            return 0

        executable = self._built.executable
        name, needs = f"{self._command} {executable.path}", [executable, *self._nodes]
        step = aliases.always(self._env, name, needs, reporting)
        self._env.Alias(self._command, step)
        # A compiler that ran beside it would spoil the times.
        built_first = self._env.Alias("what is timed", needs)
        self._env.Requires(step, built_first)

    def kernels(self) -> dict[str, ir.Op]:
        if not self.stages:
            return {}
        source = path_of(self._source)
        module = self.job_for(self.stages[0], [source], source).read(source)
        return {function.symbol: function for function in module.functions()}

    def job_for(self, stage: Stage, sources: Sequence[Path], output: Path) -> Job:
        names = filter(None, (stage.toolchain, *stage.needs))
        node = self._built.layout.outputs.get(stage.name)
        plugins = list(map(path_of, project().rules[path_of(node)].plugins if node else ()))
        toolchains = {name: project().toolchains[name] for name in names}
        return Job(sources, output, output, toolchains, plugins=plugins)

    def link_with(self, objects: Sequence[Path], output: Path) -> None:
        rule = project().rules[self.profiler.program.path]
        link = rule.stage.function
        stage = rule.stage.change(
            function=replace(link, optional_from=link.optional_from + len(objects))
        )
        perform(stage, self.job_for(stage, [*objects, *map(path_of, rule.sources)], output))


def _profiler_main(device: Native) -> Native:
    folder = device.sources[0].parent if device.sources else PACKAGE / "backends" / device.name
    sources = [_SOURCES / "profiler.cpp", *folder.glob("peaks.cpp")]
    return Native(f"profiler-{device.name}", sources, device.needs)


def _command_line() -> str:
    folder = [] if Path(GetLaunchDir()) == project().root else ["-C", str(project().root)]
    files = [word for file in GetOption("file") or () for word in ("-f", file)]
    shown = ((name, value) for name, value in ARGLIST if not _SECRET.search(name))
    settings = [f"{name}={without_password(value)}" for name, value in shown if name != "runner"]
    settings += [f"runner={name}"] if (name := runner.machine().name) else []
    scons = our_command().removesuffix("-mlir")
    scons = str(project().root / scons) if folder and "/" in scons else scons
    threads = [f"{name}={os.environ[name]}" for name in os.environ.keys() & {"OMP_NUM_THREADS"}]
    return shlex.join([*threads, scons, "-s", *folder, *files, *settings, "bench"])
