"""The command lines of mlir-opt. Every stage is signed with this file."""

import functools
import itertools
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from scons_mlir.job.transforms import trailing_ops
from scons_mlir.stage import Transform, flags

#: What mlir-opt says of a pass that it would have nested by itself, had that been a flag.
NOT_NESTED = "did you intend to nest?"

_QUIET = "--mlir-print-op-on-diagnostic=false"
#: Several such runs share the cores. Invalid IR prints in the generic form, which `apart` refuses.
_NESTED = ["--mlir-disable-threading", "--verify-each=false"]
_PLAIN_PASS = re.compile(r"[\w-]+(\{.*\})?", re.DOTALL)


def opt_commands(
    passes: Sequence[str | Transform], generic: bool, is_nested: bool
) -> list[list[str]]:
    """The arguments of each run. mlir-opt takes either a pipeline or passes as flags, not both."""
    settings = [_word(step) for step in passes if flags.is_setting(step)]
    reading = [word for word in settings if not flags.is_printing(word)]
    if not any(flags.name_of(word) == flags.name_of(_QUIET) for word in reading):
        reading.insert(0, _QUIET)
    spell = functools.partial(_spell, is_nested=is_nested)
    reading += _NESTED * is_nested
    runs: list[list[str]] = []
    for kind, steps in itertools.groupby((s for s in passes if not flags.is_setting(s)), _kind):
        if kind == "text":
            pipelines = (",".join(map(spell, run)) for run in _one_script_each(steps))
            runs += ([f"--pass-pipeline=builtin.module({each})"] for each in pipelines)
        elif kind == flags.PIPELINE:
            runs += ([_word(step)] for step in steps)
        else:
            runs.append(list(map(_word, steps)))
    *earlier, last = runs or [[]]
    printing = ["--mlir-print-op-generic"] if generic else filter(flags.is_printing, settings)
    printing = ["--mlir-print-local-scope"] if is_nested and not generic else printing
    return [[*reading, *run] for run in (*earlier, [*last, *printing])]


def as_flags(passes: Sequence[str | Transform]) -> list[str | Transform]:
    """With each pass that no op's name encloses as a flag."""
    steps: list[str | Transform] = []
    for step in passes:
        if isinstance(step, Transform) or flags.is_flag(step):
            steps.append(step)
            continue
        for element in _elements(_spell(step)):
            is_plain = _PLAIN_PASS.fullmatch(element)
            steps += flags.with_flags_apart([f"--{element}"]) if is_plain else [element]
    return steps


def _one_script_each(steps: Iterable[str | Transform]) -> list[list[str | Transform]]:
    """A run merges the scripts that it loads, and their entry points would clash."""
    runs: list[list[str | Transform]] = [[]]
    for step in steps:
        if isinstance(step, Transform) and any(isinstance(s, Transform) for s in runs[-1]):
            runs.append([])
        runs[-1].append(step)
    return runs


def _kind(step: str | Transform) -> str:
    if not flags.is_flag(step):
        return "text"
    return flags.PIPELINE if flags.name_of(str(step)) == flags.PIPELINE else "flag"


def _word(flag: str | Transform) -> str:
    return "".join(shlex.split(str(flag)))


def _spell(step: str | Transform, is_nested: bool = False) -> str:
    loading = ""
    if isinstance(step, Transform):
        loading = f'transform-preload-library{{transform-library-paths="{step.path}"}},'
        bound = ",".join(trailing_ops(step.path.read_text("utf-8-sig", "replace")))
        step = "transform-interpreter" + f"{{debug-bind-trailing-args={bound}}}" * bool(bound)
    whole = re.fullmatch(r"builtin\.module\s*\((.*)\)", step, re.DOTALL)
    step = whole[1] if whole and len(list(_elements(step))) == 1 else step
    return loading + (f"builtin.module({step})" if is_nested else step)


def _elements(pipeline: str) -> Iterator[str]:
    depth = start = 0
    for position, letter in enumerate(f"{pipeline},"):
        depth += (letter in "({") - (letter in ")}")
        if letter == "," and not depth:
            yield pipeline[start:position].strip()
            start = position + 1
