"""Gathers what the page shows, and writes it with its scripts and styles as one file."""

import base64
import gzip
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from scons_mlir.backends.target import KernelReport, Target
from scons_mlir.commands.report.assembly import add_assembly, disassemble
from scons_mlir.commands.report.counts import CountedRun, Counts
from scons_mlir.commands.report.kernels import find_kernels
from scons_mlir.commands.report.steps import Step
from scons_mlir.job import Job

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ["dom.js", "diff.js", "listing.js", "graph.js", "stages.js", "ops.js", "kernels.js"]


def write_report(
    job: Job,
    target: Target,
    program: str,
    variant: str,
    steps: Sequence[Step],
    run: CountedRun | None,
) -> None:
    kernels, are_functions = _kernels(job, target, steps)
    counts = run.count() if run else Counts("")
    job.notes += [f"{gap}. Give args= to choose the run." for gap in counts.gaps]
    name_counts = Counter(kernel.name for kernel in kernels)
    build = {
        "steps": [_step_data(step) for step in steps],
        "kernels": [_kernel_data(each, name_counts[each.name] > 1, counts) for each in kernels],
        "counted": {"source": counts.source, "gaps": counts.gaps, **counts.totals},
        "areFunctions": are_functions,
    }
    script = "".join(map(_asset, [*_SCRIPTS, "main.js"]))
    page = jinja2.Template(_asset("page.html"), autoescape=True).render(
        program=program,
        variant=variant,
        style=_asset("style.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        build=json.dumps(build).replace("<", "\\u003c"),  # or a name could end the element
    )
    job.output.write_text(page, encoding="utf-8", errors="replace")


def _kernels(job: Job, target: Target, steps: Sequence[Step]) -> tuple[list[KernelReport], bool]:
    """Where a pipeline makes no kernels, its compiled functions stand in for them."""
    kernels = find_kernels(steps)
    if any(kernel.module for kernel in kernels):
        target.inspect(job, kernels, [step.path for step in steps])
        return kernels, False
    functions = disassemble(job, steps)
    helpers = {name for name in functions if "." in name and name.partition(".")[0] in functions}
    shown = kernels or [KernelReport(name) for name in functions if name not in helpers]
    add_assembly(shown, functions)
    return shown, not kernels


def _step_data(step: Step) -> dict[str, Any]:
    return {
        "name": step.name,
        "file": step.path.name,
        "size": step.path.stat().st_size,
        "inputs": step.inputs,
        "work": step.work,
        "toolchains": step.toolchains,
        "seconds": step.seconds,
        "cached": step.cached,
        "ops": step.count_ops(),
        "text": None if step.text is None else _pack(step.text),
    }


def _kernel_data(kernel: KernelReport, shares_name: bool, counts: Counts) -> dict[str, Any]:
    name = f"{kernel.module}::{kernel.name}" if shares_name else kernel.name
    is_ambiguous = shares_name and kernel.entry == kernel.name
    return {
        "name": name,
        "uses": list(kernel.uses.items()),
        "schedule": kernel.schedule,
        "launch": kernel.launch,
        "registers": kernel.registers,
        "spills": kernel.spills,
        "counts": None if is_ambiguous else counts.kernels.get(kernel.entry or name),
        "resources": kernel.resources,
        "listings": [[title, _pack(text)] for title, text in kernel.listings.items() if text],
    }


def _pack(text: str) -> str:
    """The browser unpacks only what is looked at, so a large model opens as fast as a small one."""
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
