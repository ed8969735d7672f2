"""Chooses a transform-dialect schedule for each kernel, and applies them all in one run."""

from __future__ import annotations

import fnmatch
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scons_mlir.analysis.kernel import Kernel, roles_in
from scons_mlir.analysis.parallel import for_gpu, keep_mappings
from scons_mlir.analysis.scheduled import SCRIPTED, has_own_loops
from scons_mlir.analysis.whole import KIND
from scons_mlir.backends import lowering
from scons_mlir.backends.grid import kernels_and_helpers
from scons_mlir.backends.partial_writes import share_partial_writes
from scons_mlir.errors import UserError, suggestion
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.syntax import quote, unquote
from scons_mlir.job import Job
from scons_mlir.kernels.named import Wishes
from scons_mlir.kernels.renaming import keeping_kernels
from scons_mlir.kernels.scripts import APPLY_OWN, OWN, scheduled_in
from scons_mlir.kernels.short_tiles import reserve_whole_tiles
from scons_mlir.kernels.templates import TEMPLATES, Renderer, included_by, shortened
from scons_mlir.kernels.templates import Schedule as Schedule
from scons_mlir.kernels.trial import ONLY_FOR_NVIDIA, Annotation, Script, Takes, try_scripts
from scons_mlir.kernels.tuning_file import Winner, read_winners, script_digest
from scons_mlir.passes import DECOMPOSE
from scons_mlir.passes.scripts import OUTLINED
from scons_mlir.passes.whole.kind import Threads
from scons_mlir.stage import Makes, Pipeline, Stage, Transform

SCHEDULE = "scons_mlir.schedule"
#: In the output of 'choose', on a kernel with a built-in schedule: its parameters, as JSON.
PARAMETERS = "scons_mlir.parameters"
_FELL_BACK = "scons_mlir.fell_back"
#: Beside an SConscript: SCRIPTS/<model>/<target>/<kernel>.mlir is that kernel's schedule.
SCRIPTS = "schedules"


def plain(kernel: Kernel) -> Schedule:
    """Right for any kernel: each point of its parallel loops is a piece of work."""
    tile = [1] * len(kernel.parallel) if kernel.independent else []
    return Schedule(TEMPLATES / "plain.mlir", {"tile": tile})


@dataclass(frozen=True)
class Choose:
    """The work of the stage 'choose'."""

    pick: Callable[[Kernel], Schedule]
    annotations: Sequence[Annotation] = ()
    takes: Takes = Takes.GRID
    #: The user's templates, each with a pattern on kernel names. The first match wins.
    overrides: Sequence[tuple[str, Path]] = ()
    #: Only for the signature, which has a file's content: its name is written into the output.
    names: Sequence[str] = ()
    #: The tuning file, and the target whose part of it applies.
    tuning: tuple[Path, str] | None = None

    def __call__(self, job: Job) -> None:
        module = job.read(job.source)
        functions = self.unscheduled(kernels_and_helpers(module)[0])
        kernels, renderer = list(map(Kernel.of, functions)), Renderer()
        self._check_patterns(kernels)
        chosen = list(zip(functions, self.schedules(kernels, renderer, job.notes), strict=True))
        for function, schedule in chosen:
            function.attributes[SCHEDULE] = quote(schedule.template.stem)
        doubtful = list(self._doubtful(chosen))
        tried = try_scripts(job, doubtful, self.annotations, self.takes) if doubtful else {}
        scripts, own = [], []
        for kernel, (function, schedule) in zip(kernels, chosen, strict=True):
            if self.is_own(schedule):  # whose failure is an error
                own.append(tried[kernel.name])
                continue
            function.attributes[PARAMETERS] = quote(json.dumps(schedule.parameters))
            text, otherwise = (renderer.text(each, kernel) for each in (schedule, plain(kernel)))
            scripts.append((kernel.name, text, None if otherwise == text else otherwise))
        add_script(module, scripts, renderer, own)
        job.output.write_bytes(job.opt(module))

    def schedules(
        self, kernels: Sequence[Kernel], renderer: Renderer, notes: list[str]
    ) -> list[Schedule]:
        """What a build uses: the tuning file's, else the user's own, else the back end's."""
        winners = read_winners(self.tuning[0]).get(self.tuning[1], {}) if self.tuning else {}
        schedules = []
        for kernel in kernels:
            schedule = self.untuned(kernel, renderer)
            if winner := winners.pop(kernel.name, None):
                schedule = self._tuned(kernel, schedule, winner, notes)
            schedules.append(schedule)
        if winners:
            notes.append(
                f"{self._tuning_name} has kernels that this build lacks, such as {min(winners)}"
            )
        return schedules

    def untuned(self, kernel: Kernel, renderer: Renderer) -> Schedule:
        """The user's template gets the parameters of the built-in one, and that as a candidate."""
        built_in = self.pick(kernel)
        if not isinstance(built_in, Schedule):
            raise UserError("the function given to choose_stage must return a Schedule")
        if own := self.script_of(kernel):
            schedule = replace(built_in, template=own, alternatives=[built_in])
            return renderer.with_tunables(schedule, kernel)
        return built_in

    def script_of(self, kernel: Kernel) -> Path | None:
        files = (file for pattern, file in self.overrides if fnmatch.fnmatch(kernel.name, pattern))
        return next((file for file in files if _wishes(file).suits(kernel)), None)

    def is_own(self, schedule: Schedule) -> bool:
        return any(schedule.template == file for _, file in self.overrides)

    def as_winner(self, kernel: Kernel, schedule: Schedule) -> Winner:
        name = None if self.is_own(schedule) else schedule.template.stem
        return Winner(name, schedule.parameters, script_digest(self.script_of(kernel)))

    def unscheduled(self, kernels: Sequence[Op]) -> list[Op]:
        """The others have their loops already, and stay as they are."""
        for kernel in (kernel for kernel in kernels if SCRIPTED in kernel.attributes):
            if self.takes < Takes.MAPPINGS and (found := for_gpu(kernel)):
                raise UserError(
                    f"the model has {found}, {ONLY_FOR_NVIDIA}. Remove that, or build for one."
                )
            if self.takes < Takes.LOOPS:
                raise UserError("the model has vector ops, which only cpu and sm_NN targets lower.")
            kernel.attributes[SCHEDULE] = quote("the model's own")
        for kernel in (kernel for kernel in kernels if KIND in kernel.attributes):
            kernel.attributes[SCHEDULE] = quote("its kind's own")
        return [kernel for kernel in kernels if not has_own_loops(kernel)]

    def _doubtful(self, chosen: Sequence[tuple[Op, Schedule]]) -> Iterator[Script]:
        """Those that come from a file which people edit."""
        for function, schedule in chosen:
            if self.is_own(schedule):
                yield Script(function, schedule)
            elif self.tuning and schedule != self.pick(Kernel.of(function)):
                yield Script(function, schedule, self.tuning[0])

    def _tuned(
        self, kernel: Kernel, untuned: Schedule, winner: Winner, notes: list[str]
    ) -> Schedule:
        own = self.script_of(kernel)
        if own and winner.beats != script_digest(own):
            notes.append(f"{own.name} is newer than its line in {self._tuning_name}, so it serves")
            return untuned
        for known in untuned.family():
            if self.as_winner(kernel, known).schedule == winner.schedule and all(
                type(value) is type(known.parameters.get(name))
                for name, value in winner.parameters.items()
            ):
                if own and winner.schedule:
                    notes.append(
                        f"{own.name} is not used until you edit it: "
                        f"{self._tuning_name} has a faster schedule for {kernel.name}"
                    )
                return known.change(winner.parameters)
        notes.append(
            f"{kernel.name} is not tuned: {self._tuning_name} gives it a schedule or a parameter "
            "that it does not have. Run `tune` again."
        )
        return untuned

    @property
    def _tuning_name(self) -> str:
        return self.tuning[0].name if self.tuning else ""

    def _check_patterns(self, kernels: Sequence[Kernel]) -> None:
        for pattern, file in self.overrides:
            matched = [kernel for kernel in kernels if fnmatch.fnmatch(kernel.name, pattern)]
            if not matched and not self._is_included(file):
                raise UserError(
                    f"{shortened(file)}: its pattern '{pattern}' matches no kernel. "
                    + suggestion(pattern, [kernel.name for kernel in kernels])
                )
            if matched and not any(map((wishes := _wishes(file)).suits, matched)):
                names = ", ".join(
                    f"linalg.{name}" for name in wishes.products or sorted(wishes.names)
                )
                raise UserError(
                    f"{shortened(file)} looks for {names}, and no kernel that '{pattern}' matches "
                    f"is one, such as {matched[0].name}. To work on the ops as the model has them, "
                    "give the script to transform=."
                )

    def _is_included(self, file: Path) -> bool:
        return any(file.resolve() in included_by(other) for _, other in self.overrides)


def _wishes(script: Path) -> Wishes:
    return Wishes(script.read_text("utf-8-sig", "replace"))


def add_script(
    module: Module,
    scripts: Sequence[tuple[str, str, str | None]],
    renderer: Renderer,
    own: Sequence[str] = (),
) -> None:
    """Takes each kernel's name, its schedule's text, and any text for where that fails.

    `own` are the user's scripts, each beside its kernel.
    """
    build = Builder(module.ops)
    build.op(renderer.render(TEMPLATES / "script.mlir", chosen=scripts, mark=_FELL_BACK))
    if own:
        build.op(f"module @{OWN} {{\n{''.join(own)}}}")


def choose_stage(
    pick: Callable[[Kernel], Schedule],
    templates: Path,
    annotations: Sequence[Annotation] = (),
    takes: Takes = Takes.GRID,
) -> Stage:
    files = sorted([*TEMPLATES.glob("*.mlir"), *templates.glob("*.mlir")])
    return Stage(
        "choose",
        reads=["kernels"],
        function=Choose(pick, annotations, takes),
        files=files,
        makes=Makes.SCRIPTS,
    )


def override_schedules(
    pipeline: Pipeline, overrides: Mapping[str, Path], tuning: tuple[Path, str] | None = None
) -> Pipeline:
    """A pipeline that chooses no schedules stays as it is."""
    stage = pipeline.making(Makes.SCRIPTS)
    if not stage and not pipeline.making(Makes.SCHEDULED):
        return pipeline
    if not stage or not isinstance(stage.function, Choose):
        raise UserError(
            "this pipeline chooses schedules in its own way, so it takes none from you or from a "
            "tuning file. Remove those, or keep the built-in stage 'choose'."
        )
    names = [file.stem for file in overrides.values()]
    choose = replace(stage.function, overrides=tuple(overrides.items()), names=names, tuning=tuning)
    for later in pipeline if overrides else ():
        if "one-shot-bufferize" in later.passes and _leaves_packs(overrides.values()):
            passes = [DECOMPOSE, *later.passes]
            pipeline = pipeline.change(later.name, passes=passes, per_kernel=later.per_kernel)
            later = pipeline[later.name]
        if "convert-linalg-to-loops" in later.passes and "memref.alloc" in later.removes:
            passes = [*later.passes, reserve_whole_tiles]
            pipeline = pipeline.change(later.name, passes=passes, per_kernel=later.per_kernel)
    return pipeline.change(stage.name, function=choose, files=[*stage.files, *overrides.values()])


def keep_stored_kernels(pipeline: Pipeline, overridden: Sequence[str]) -> Pipeline:
    """For a pipeline that will not be edited again. `overridden` has the kernels of overrides."""
    choose = (stage := pipeline.making(Makes.SCRIPTS)) and stage.function
    if not isinstance(choose, Choose):
        return pipeline
    patterns = [pattern for pattern, _ in choose.overrides]
    return keeping_kernels(pipeline, [*patterns, *_tuned_names(choose.tuning), *overridden])


def _tuned_names(tuning: tuple[Path, str] | None) -> list[str]:
    try:
        return sorted(read_winners(tuning[0]).get(tuning[1], {})) if tuning else []
    except UserError:  # 'choose' reports it
        return []


def _leaves_packs(scripts: Iterable[Path]) -> bool:
    """Nothing bufferizes a linalg.pack."""
    return any(file.is_file() and b"structured.pack" in file.read_bytes() for file in scripts)


def _drop_script(module: Module) -> None:
    owners = [op for op in module.ops if op.name == "builtin.module" and op.symbol == OWN]
    scheduled = {name: ops for owner in owners for name, ops in scheduled_in(owner)}
    kept = [op for op in module.ops if op.name != "builtin.module"]
    module.ops = [new for op in kept for new in _alone(op.symbol, scheduled.get(op.symbol)) or [op]]
    for function in module.functions():
        function.attributes.pop(PARAMETERS, None)
        if _FELL_BACK in function.attributes:
            _report_fallback(module, function)


def _alone(name: str, ops: list[Op] | None) -> list[Op]:
    """What the script has left of this kernel."""
    kept = [op for op in ops or () if op.name != "func.func" or op.symbol == name]
    outlined = {op.symbol: op for op in ops or () if op not in kept and len(op.regions[0]) == 1}

    def inline(build: Builder, call: Op) -> list[Value] | None:
        if call.callee not in outlined:
            return None
        callee = outlined[call.callee].clone()
        callee.substitute(dict(zip(callee.body.arguments, call.operands, strict=True)))
        build.ops += callee.body.ops[:-1]
        return callee.body.ops[-1].operands

    for op in kept:
        for _ in outlined:  # each may call the next
            rewrite_ops(op, inline, "func.call")
        if op.symbol != name or op.named("func.call"):
            left = f"leaves a {op.name} that the kernel needs. Keep all in the kernel's function."
            raise UserError(f"the schedule of {name} {OUTLINED if 'gpu.' in op.name else left}")
        op.attributes[SCRIPTED] = None
        keep_mappings(op)
    return kept


def _report_fallback(module: Module, function: Op) -> None:
    wanted = unquote(function.attributes[SCHEDULE])
    module.notes.append(f"schedule '{wanted}' failed on {function.symbol}, which now has 'plain'")
    function.attributes[SCHEDULE] = quote("plain")
    del function.attributes[_FELL_BACK]


@dataclass(frozen=True)
class SharePartialWrites:
    """In the kernels that `plain` has left on one thread."""

    threads: Threads

    def __call__(self, module: Module) -> None:
        for function in module.functions():
            is_plain = function.string(SCHEDULE) == "plain" and "finish" in roles_in(function.body)
            if is_plain and not (kernel := Kernel.of(function)).independent:
                share_partial_writes(kernel, self.threads)


def apply_stage(threads: Threads) -> Stage:
    sharing = SharePartialWrites(threads)
    return Stage(
        "schedule",
        passes=["transform-interpreter", APPLY_OWN, _drop_script, sharing, "canonicalize", "cse"],
        makes=Makes.SCHEDULED,
        per_kernel=True,
    )


APPLY = apply_stage(Threads.MANY)

#: For a back end that takes any loops. It goes just before `lowering.TO_LOOPS`.
LOWER_SCRIPTED = Transform(TEMPLATES / "scripted.mlir")

BUFFERIZE = Stage(
    "kernel-bufferize",
    passes=[*lowering.BUFFERIZE, *lowering.TO_LOOPS],
    # A schedule that leaves one of these is slow at best, and wrong where many threads run it.
    removes=["tensor", "linalg", "bufferization", "memref.alloc", "memref.copy"],
    per_kernel=True,
)
