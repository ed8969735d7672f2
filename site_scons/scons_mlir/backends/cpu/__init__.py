"""The CPU back end: packed operands, register tiles, and threads."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scons_mlir.backends import host, lowering, scheduling
from scons_mlir.backends.cpu.attention import BLOCKS, attend_in_blocks, check_blocks
from scons_mlir.backends.cpu.choice import PickSchedule
from scons_mlir.backends.cpu.filters import turn_filters
from scons_mlir.backends.cpu.groups import move_groups_last
from scons_mlir.backends.cpu.margins import fill_margins
from scons_mlir.backends.cpu.partial_sums import split_long_reductions
from scons_mlir.backends.cpu.registers import tile_in_registers
from scons_mlir.backends.cpu.threads import share_between_threads
from scons_mlir.backends.cpu.tile import REGISTERS, check_tile
from scons_mlir.backends.cpu.winograd import use_winograd
from scons_mlir.backends.target import Target
from scons_mlir.kernels.approximations import approximate_functions
from scons_mlir.kernels.attention import FuseAttention
from scons_mlir.kernels.integer_dots import use_integer_dots
from scons_mlir.kernels.integer_products import MultiplyWords
from scons_mlir.kernels.machine import Machine
from scons_mlir.kernels.packing import Pack
from scons_mlir.kernels.renaming import Renaming
from scons_mlir.kernels.trial import Annotation, Takes
from scons_mlir.passes import HOIST, float_math
from scons_mlir.passes.channels import move_channels_last
from scons_mlir.passes.unpacking import FuseUnpacking
from scons_mlir.passes.whole import Divide
from scons_mlir.passes.whole.kind import Threads
from scons_mlir.stage import Stage

_HERE = Path(__file__).parent

NAMES = ["cpu", "cpu-x86-64-v3", "cpu-haswell", "cpu-znver4"]

_UNPACK = Renaming(FuseUnpacking())

VECTORIZE = Stage(
    "vectorize",
    passes=[
        "lower-affine",
        float_math.expand_expm1,
        approximate_functions,
        tile_in_registers,
        attend_in_blocks,
        "canonicalize",
        "cse",
        scheduling.LOWER_SCRIPTED,
        *lowering.TO_LOOPS,
    ],
    removes=["tensor", "linalg", "bufferization"],
    per_kernel=True,
)

THREADS = Stage(
    "threads",
    passes=[share_between_threads, float_math.keep_signs_of_zeros, "canonicalize"],
    removes=["scf.forall", *scheduling.BUFFERIZE.removes],
    per_kernel=True,
)

LLVM = Stage(
    "kernel-llvm",
    passes=[
        *lowering.TO_BRANCHES,
        *float_math.TO_LLVM,
        "convert-vector-to-llvm",
        *lowering.TO_LLVM,
    ],
    removes=lowering.LOWERED,
    per_kernel=True,
)


def target(name: str) -> Target | None:
    spelled = re.fullmatch(r"cpu(?:-(\w[\w-]*))?", name)
    if not spelled:
        return None
    cpu = spelled[1] or "native"
    machine = Machine.named(cpu)
    annotations = [Annotation(REGISTERS, check_tile), Annotation(BLOCKS, check_blocks)]
    choose = scheduling.choose_stage(
        PickSchedule(machine), _HERE / "schedules", annotations, Takes.LOOPS
    )
    stages = [
        choose,
        scheduling.apply_stage(Threads.FEW),
        lowering.TO_BUFFERS,
        VECTORIZE,
        THREADS,
        LLVM,
    ]
    stages += [lowering.TRANSLATE, host.compile_for(cpu)]

    layout = Stage(
        "layout",
        passes=[
            Renaming(FuseAttention()),
            Divide(Threads.FEW),
            Renaming(move_groups_last, otherwise=move_channels_last),
            *lowering.CLEAN_UP,
            split_long_reductions,
            _UNPACK,
            Renaming(MultiplyWords(machine)),
            *lowering.CLEAN_UP,
            Pack(machine),
            Renaming(turn_filters),
            Renaming(fill_margins),
            *lowering.CLEAN_UP,
        ],
    )

    def choose_winograd(target: Target, value: str) -> Target:
        steps = [use_winograd] * (value == "yes")
        return _in_layout(target, split_long_reductions, [*steps, split_long_reductions])

    def choose_activations(target: Target, value: str) -> Target:
        if value == "int16" and machine.has_integer_dots:
            return _in_layout(target, _UNPACK, [_UNPACK, *lowering.CLEAN_UP, use_integer_dots])
        rounds = value == "bf16" and machine.has_bf16  # elsewhere it would only cost
        return _in_layout(target, Pack(machine), [Pack(machine, rounds)])

    return Target(
        name,
        stages,
        host.DEVICE,
        host_device=host.DEVICE,
        inserted={"fuse": [layout, HOIST]},
        options={"winograd": choose_winograd, "activations": choose_activations},
    )


def _in_layout(target: Target, old: object, new: Sequence[Any]) -> Target:
    layout, *later = target.inserted["fuse"]
    passes = [each for step in layout.passes for each in (new if step == old else [step])]
    return replace(target, inserted={"fuse": [layout.change(passes=passes), *later]})
