"""Picks a pinned release of MLIR for each mlir-opt command."""

import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from scons_mlir.cli.script.commands import Skipped
from scons_mlir.cli.script.steps import Chain, Step
from scons_mlir.engine.catalog import REPLACEMENTS, passes_of
from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir import eras
from scons_mlir.frontends.mlir.extract import extract_constants
from scons_mlir.frontends.mlir.source import is_bytecode, open_source
from scons_mlir.job import Job
from scons_mlir.job.releases import major
from scons_mlir.stage import flags
from scons_mlir.toolchain import Toolchain, Toolchains

#: Flags of buddy-opt, and what does the same. An item without dashes is one of our rewrites.
BUDDYS = {
    "--gpu-host-register": ["host_register"],
    "--gpu-bufferize": [
        "--empty-tensor-to-alloc-tensor",
        "allocate_on_device",
        "--one-shot-bufferize=bufferize-function-boundaries",
    ],
}
_RENAMED = ("test-lower-to-nvvm", "convert-memref-to-llvm", "sparse-compiler")
_INNER = re.compile(r"""\{[^{}]*\}|"[^"]*"|'[^']*'""")


def pick_releases(chain: Chain, toolchains: Toolchains) -> None:
    """The latest that will do. An earlier one cannot read what a later one writes."""
    pinned = {name: toolchains[name] for name in eras.TOOLCHAINS.values() if name in toolchains}
    order = sorted(pinned, key=lambda name: -(major(pinned[name].version) or 0))
    steps = [step for step in chain.steps if step.tool == "mlir-opt"]
    readings: dict[str, eras.Reading | None] = {}
    for step in reversed(steps):
        _use_stand_ins(step, pinned, chain)
        limits = [later.toolchain for later in steps if step in later.inputs]
        limits += [name for name in order if major(pinned[name].version) == step.release]
        model = _model_of(step)
        if model in step.inputs or any("tosa" in word for word in step.arguments):
            if model not in readings:
                readings[model] = _reading(chain, model, pinned)
            limits += [reading.toolchain] if (reading := readings[model]) else []
        latest = max(map(order.index, limits), default=0)
        candidates = [*order[latest:], *reversed(order[:latest])]
        fitting = (name for name in candidates if not any(_lacking(step, pinned[name])))
        step.toolchain = next(fitting, candidates[0])
        if any(_lacking(step, pinned[step.toolchain])):
            chain.skipped.append(Skipped(step.line, _no_release(step, pinned)))
    for step in [step for step in chain.steps if step.tool == "mlir-translate"]:
        if any(source in step.inputs for source in steps if source.toolchain != step.toolchain):
            steps.append(chain.add_hand_off(step))  # the earlier releases have only mlir-opt
    for step in steps:
        (source,) = step.inputs
        if isinstance(source, Step):
            is_older = order.index(source.toolchain) > order.index(step.toolchain)
        else:
            reading = readings.get(source)
            is_older = reading is not None and (
                reading.migrated or order.index(reading.toolchain) > order.index(step.toolchain)
            )
        release = major(pinned[step.toolchain].version) or 0
        if is_older and release >= 19:
            step.upgrade = "upgrade" if release > 19 else "upgrade_to_19"


def _model_of(step: Step) -> str:
    source = step.inputs[0]
    return source if isinstance(source, str) else _model_of(source)


def _reading(chain: Chain, name: str, pinned: Mapping[str, Toolchain]) -> eras.Reading | None:
    """None for a file that is missing or bad, about which the build will speak."""
    with tempfile.TemporaryDirectory() as folder:
        model = chain.root / name
        if name in chain.texts:  # which is not written yet
            model = Path(folder, "model.mlir")
            model.write_text(chain.texts[name])
        job = Job([model], Path(folder, "read.mlir"), Path(folder, "read.mlir"), pinned)
        try:
            text = open_source(model)
            text = eras.bytecode_as_text(job, text) if is_bytecode(text) else text
            return eras.read(job, extract_constants(text, model).code.decode(errors="replace"))
        except (UserError, OSError):
            return None


def _use_stand_ins(step: Step, pinned: Mapping[str, Toolchain], chain: Chain) -> None:
    words = []
    for word in step.arguments:
        if word in BUDDYS:
            rewrite = next(item for item in BUDDYS[word] if not flags.is_flag(item))
            chain.notes.append(Skipped(step.line, f"rewrites.{rewrite} stands in for {word}"))
        for name in _RENAMED:
            spelled = rf"(?<![\w]){name}(?![\w-])"
            if re.search(spelled, word) and not any(name in passes_of(t) for t in pinned.values()):
                word = re.sub(spelled, REPLACEMENTS[name], word)
                chain.notes.append(Skipped(step.line, f"{name} is now {REPLACEMENTS[name]}"))
        words += BUDDYS.get(word, [word])
    step.arguments = words


def _lacking(step: Step, toolchain: Toolchain) -> Iterator[str]:
    if any(word.startswith("--load-") for word in step.arguments):  # a plugin may have any pass
        return
    known = passes_of(toolchain)
    for name, options in _passes_in(step):
        if name not in known:
            yield name
        else:
            yield from (f"{name}{{{option}}}" for option in options if option not in known[name])


def _passes_in(step: Step) -> Iterator[tuple[str, list[str]]]:
    """Each with the names of its options."""
    for flag in filter(flags.is_flag, step.arguments):
        name, _, value = "".join(shlex.split(flag)).removeprefix("--").partition("=")
        if name == flags.PIPELINE:
            element = r"([\w.-]+)\s*(?:(\()|\{((?:[^{}]|\{[^{}]*\})*)\})?"
            for found, is_an_op, options in re.findall(element, value):
                yield from [] if is_an_op else [(found, _option_names(options))]
        elif not flags.is_setting(flag):
            yield name, _option_names(value)


def _option_names(options: str) -> list[str]:
    return re.findall(r"(?:^|(?<!,)\s)([A-Za-z][\w-]*)", _INNER.sub("", options))


def _no_release(step: Step, pinned: Mapping[str, Toolchain]) -> str:
    lacking = {each.description: list(_lacking(step, each)) for each in pinned.values()}
    if nowhere := sorted(set.intersection(*map(set, lacking.values()))):
        named = (f"{n} (use {REPLACEMENTS[n]})" if n in REPLACEMENTS else n for n in nowhere)
        return f"no pinned release has {', '.join(named)}. Change that in the step"
    each = "; ".join(f"{release} lacks {names[0]}" for release, names in lacking.items())
    return f"no one release has all its passes ({each}). Split the step"
