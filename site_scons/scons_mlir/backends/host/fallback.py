"""Kernels for the build machine's CPU and for x86-64-v3, in one object that picks at run time."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from scons_mlir.backends.host import FEATURES, CompileKernels
from scons_mlir.backends.scheduling import Choose
from scons_mlir.job import Job
from scons_mlir.kernels.machine import Machine
from scons_mlir.stage import Stage

_BASELINE = "x86-64-v3"
#: In device.cpp: what the faster kernels need, and whether this CPU has it.
_FASTER_FEATURES, _USES_FASTER = "sconsMlirFasterCpuFeatures", "sconsMlirUsesFasterKernels"


def for_baseline(stage: Stage) -> Stage:
    """The stage, with the built-in schedules for the fallback's vectors if it picks by those.

    The layout of the data stays, as both sets of kernels serve one program.
    """
    machine, choose = Machine.named(_BASELINE), stage.function
    if not isinstance(choose, Choose) or getattr(choose.pick, "machine", machine) == machine:
        return stage
    pick: Any = choose.pick
    return stage.change(function=Choose(replace(pick, machine=machine), choose.annotations))


def add_fallback(job: Job) -> None:
    """The job's sources are the kernels' object, then the fallback's LLVM IR."""
    compiled, source = job.sources
    listing = job.run("llvm-nm", "--defined-only", "--extern-only", "--portability", compiled)
    kinds = {name: kind for name, kind, *_ in map(str.split, listing.decode().splitlines())}
    kernels = [name for name, kind in kinds.items() if kind in "TW"]
    with tempfile.TemporaryDirectory(dir=job.output.parent, prefix=job.output.name) as folder:
        faster, baseline, jumps, names = (Path(folder, name) for name in ("a", "b", "c", "names"))

        def rename(given: Path, renamed: Path, new_names: dict[str, str]) -> None:
            names.write_text("".join(f"{old} {new}\n" for old, new in new_names.items()))
            job.run("llvm-objcopy", f"--redefine-syms={names}", given, renamed)

        rename(compiled, faster, {k: f"{k}.faster" for k in kernels} | {FEATURES: _FASTER_FEATURES})
        baseline.write_bytes(CompileKernels(_BASELINE).compile(job, source))
        rename(baseline, baseline, {k: f"{k}.baseline" for k in kinds if k != FEATURES})
        text = "".join(map(_jump, kernels)) + '.section .note.GNU-stack, "", @progbits\n'
        flags = ["--no-default-config", "-x", "assembler", "-c", "-", "-o", str(jumps)]
        job.run("clang", *flags, stdin=text.encode())
        job.run("ld.lld", "--relocatable", jumps, faster, baseline, "-o", job.output)


def _jump(kernel: str) -> str:
    """It leaves every argument where it is, so it serves a kernel of any type."""
    return (
        f'.globl "{kernel}"\n"{kernel}":\n  cmpb $0, {_USES_FASTER}(%rip)\n'
        f'  jne "{kernel}.faster"\n  jmp "{kernel}.baseline"\n'
    )
