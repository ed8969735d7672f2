"""Chooses a transform-dialect schedule for each kernel, and applies them all in one run."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError, suggestion
from scons_mlir.ir import Builder, Module, Op
from scons_mlir.ir.syntax import quote, unquote
from scons_mlir.program.kernel import Kernel
from scons_mlir.stage import Pipeline, Stage

SCHEDULE = "scons_mlir.schedule"
_FELL_BACK = "scons_mlir.fell_back"
_TEMPLATES = Path(__file__).with_name("schedules")


@dataclass(frozen=True)
class Schedule:
    """A template, which is the body of a sequence that takes `%kernel`, and its parameters."""

    template: Path
    #: Numbers, strings, booleans and lists of them: the tuning file stores them as JSON.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    #: Other values for `tune` to try, by parameter. It drops what fails or gives wrong numbers.
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    #: Schedules for `tune` to try as a whole, each with its own choices.
    alternatives: Sequence[Schedule] = ()


def plain(kernel: Kernel) -> Schedule:
    """Right for any kernel: each point of its parallel loops is a piece of work."""
    tile = [1] * len(kernel.parallel) if kernel.independent else []
    return Schedule(_TEMPLATES / "plain.mlir", {"tile": tile})


@dataclass(frozen=True)
class _Choose:
    pick: Callable[[Kernel], Schedule]
    #: The user's templates, each with a pattern on kernel names. The first match wins.
    overrides: Sequence[tuple[str, Path]] = ()
    #: Only for the signature, which has a file's content: its name is written into the output.
    names: Sequence[str] = ()

    def __call__(self, module: Module) -> None:
        import jinja2

        functions = module.functions()
        self._check_patterns([function.symbol for function in functions])
        templates = jinja2.Environment(
            loader=jinja2.FunctionLoader(lambda name: (_TEMPLATES / name).read_text("utf-8-sig")),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )

        def render(schedule: Schedule, kernel: Kernel) -> str:
            try:
                template = templates.get_template(str(schedule.template))
                return template.render(kernel=kernel, **schedule.parameters)
            except jinja2.TemplateError as error:
                raise UserError(f"{schedule.template}: {error}") from None

        chosen = []
        for function in functions:
            kernel = Kernel(function)
            schedule, fallback = self.pick(kernel), plain(kernel)
            if own := next((f for p, f in self.overrides if fnmatch.fnmatch(kernel.name, p)), None):
                schedule = fallback = replace(schedule, template=own)  # its failure is an error
            function.attributes[SCHEDULE] = quote(schedule.template.stem)
            otherwise = None if fallback == schedule else render(fallback, kernel)
            chosen.append((kernel.name, render(schedule, kernel), otherwise))
        script = templates.get_template("script.mlir").render(chosen=chosen, mark=_FELL_BACK)
        Builder(module.ops).op(script)

    def _check_patterns(self, names: list[str]) -> None:
        for pattern, _ in self.overrides:
            if not fnmatch.filter(names, pattern):
                raise UserError(
                    f"the schedule pattern '{pattern}' matches no kernel. "
                    + suggestion(pattern, names)
                )


def choose_stage(pick: Callable[[Kernel], Schedule], templates: Path) -> Stage:
    files = sorted([*_TEMPLATES.glob("*.mlir"), *templates.glob("*.mlir")])
    return Stage("choose", reads=["kernels"], passes=[_Choose(pick)], files=files)


def override_schedules(pipeline: Pipeline, overrides: Mapping[str, Path]) -> Pipeline:
    stage = pipeline["choose"]
    names = [file.stem for file in overrides.values()]
    passes = [
        replace(step, overrides=tuple(overrides.items()), names=names)
        if isinstance(step, _Choose)
        else step
        for step in stage.passes
    ]
    files = [*stage.files, *overrides.values()]
    return pipeline.replace("choose", stage.change(passes=passes, files=files))


def _drop_script(module: Module) -> None:
    module.ops = [op for op in module.ops if op.name != "builtin.module"]
    for function in module.functions():
        if _FELL_BACK in function.attributes:
            _report_fallback(module, function)


def _report_fallback(module: Module, function: Op) -> None:
    wanted = unquote(function.attributes[SCHEDULE])
    module.notes.append(f"schedule '{wanted}' failed on {function.symbol}, which now has 'plain'")
    function.attributes[SCHEDULE] = quote("plain")
    del function.attributes[_FELL_BACK]


APPLY = Stage("schedule", passes=["transform-interpreter", _drop_script, "canonicalize", "cse"])

BUFFERIZE = Stage(
    "kernel-bufferize",
    passes=[
        "one-shot-bufferize",
        "canonicalize",
        "cse",
        "canonicalize",
        "func.func(promote-buffers-to-stack{max-alloc-size-in-bytes=16384 "
        "max-rank-of-allocated-memref=0})",
        "convert-linalg-to-loops",
        "fold-memref-alias-ops",
        "canonicalize",
        "convert-math-to-funcs{min-width-of-fpowi-exponent=64}",  # integer powers
    ],
    # A schedule that leaves one of these is slow at best, and wrong where many threads run it.
    removes=["tensor", "linalg", "bufferization", "memref.alloc", "memref.copy"],
)
