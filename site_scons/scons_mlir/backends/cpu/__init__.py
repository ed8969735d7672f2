"""The CPU back end: packed operands, register tiles, and threads."""

import re
from dataclasses import dataclass
from pathlib import Path

from scons_mlir import program
from scons_mlir.backends import lowering, scheduling
from scons_mlir.backends.cpu.approximations import approximate_functions
from scons_mlir.backends.cpu.choice import PickSchedule
from scons_mlir.backends.cpu.machine import Machine, this_cpu
from scons_mlir.backends.cpu.packing import Pack
from scons_mlir.backends.cpu.partial_sums import split_long_reductions
from scons_mlir.backends.cpu.registers import tile_in_registers
from scons_mlir.backends.cpu.threads import share_between_threads
from scons_mlir.backends.cpu.tile import REGISTERS, check_tile
from scons_mlir.backends.cpu.winograd import use_winograd
from scons_mlir.backends.target import Native, Target
from scons_mlir.backends.trial import Annotation
from scons_mlir.job import Job
from scons_mlir.program.channels import move_channels_last
from scons_mlir.stage import Stage

_HERE = Path(__file__).parent

NAMES = ["cpu", "cpu-x86-64-v3", "cpu-haswell", "cpu-znver4"]

_CLEAN_UP = ["resolve-shaped-type-result-dims", "canonicalize", "cse"]

BUFFERIZE = Stage("kernel-bufferize", passes=lowering.BUFFERIZE, removes=["tensor"])

VECTORIZE = Stage(
    "vectorize",
    passes=[
        "lower-affine",
        approximate_functions,
        tile_in_registers,
        "canonicalize",
        "cse",
        *lowering.TO_LOOPS,
    ],
    removes=scheduling.BUFFERIZE.removes,
)

THREADS = Stage("threads", passes=[share_between_threads, "canonicalize"], removes=["scf.forall"])

LLVM = Stage(
    "kernel-llvm",
    passes=[
        *lowering.TO_BRANCHES,
        "convert-math-to-llvm",
        "convert-math-to-libm",
        "convert-vector-to-llvm",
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
            "-mprefer-vector-width=512",
            "-Wno-override-module",
        ]
        compiled = job.run("clang", *flags, "-x", "ir", "-c", "-", "-o", "-", stdin=job.source)
        job.output.write_bytes(compiled)


def target(name: str) -> Target | None:
    spelled = re.fullmatch(r"cpu(?:-(\w[\w-]*))?", name)
    if not spelled:
        return None
    cpu = spelled[1] or "native"
    compile = _Compile(cpu, this_cpu() if cpu == "native" else "")
    machine = Machine.named(cpu)
    layout = Stage(
        "layout",
        passes=[
            move_channels_last,
            *_CLEAN_UP,
            use_winograd,
            split_long_reductions,
            *_CLEAN_UP,
            Pack(machine),
            *_CLEAN_UP,
        ],
    )
    stages = [
        scheduling.choose_stage(
            PickSchedule(machine), _HERE / "schedules", [Annotation(REGISTERS, check_tile)]
        ),
        scheduling.APPLY,
        BUFFERIZE,
        VECTORIZE,
        THREADS,
        LLVM,
        lowering.TRANSLATE,
        Stage("kernel-llc", function=compile, suffix=".o"),
    ]
    device = Native("cpu", [_HERE / "device.cpp", _HERE / "team.cpp"])
    return Target(
        name, stages, device, host_device=device, inserted={"fuse": [layout, program.HOIST]}
    )
