"""The CPU back end: tiles shared between OpenMP threads, and loops that LLVM vectorises."""

import re
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.backends import lowering, scheduling
from scons_mlir.backends.cpu.choice import pick_schedule
from scons_mlir.backends.cpu.threads import share_between_threads
from scons_mlir.backends.target import Native, Target
from scons_mlir.job import Job
from scons_mlir.stage import Stage

_HERE = Path(__file__).parent

NAMES = ["cpu", "cpu-x86-64-v3", "cpu-haswell", "cpu-znver4"]

THREADS = Stage("threads", passes=[share_between_threads], removes=["scf.forall"])

LLVM = Stage(
    "kernel-llvm",
    passes=[
        *lowering.TO_BRANCHES,
        "convert-vector-to-llvm",
        "convert-math-to-llvm",
        "convert-math-to-libm",
        "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
        "canonicalize",
    ],
    removes=lowering.LOWERED,
)


@dataclass(frozen=True)
class _Compile:
    cpu: str
    #: What `native` means on this machine, so that the cache tells machines apart.
    features: str

    def __call__(self, job: Job) -> None:
        flags = [
            "--no-default-config",
            "-O3",
            f"-march={self.cpu}",
            "-fPIC",
            "-Wno-override-module",
        ]
        compiled = job.run("clang", *flags, "-x", "ir", "-c", "-", "-o", "-", stdin=job.source)
        job.output.write_bytes(compiled)


def target(name: str) -> Target | None:
    spelled = re.fullmatch(r"cpu(?:-(\w[\w-]*))?", name)
    if not spelled:
        return None
    cpu = spelled[1] or "native"
    compile = _Compile(cpu, _this_cpu() if cpu == "native" else "")
    stages = [
        scheduling.choose_stage(pick_schedule, _HERE / "schedules"),
        scheduling.APPLY,
        scheduling.BUFFERIZE,
        THREADS,
        LLVM,
        lowering.TRANSLATE,
        Stage("kernel-llc", function=compile, suffix=".o"),
    ]
    device = Native("cpu", [_HERE / "device.cpp"], libraries=["libomp.so"])
    return Target(name, stages, device, host_device=device)


def _this_cpu() -> str:
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return " ".join(re.findall(r"^(?:vendor_id|cpu family|model|flags)\s*: (.*)", first, re.M))
