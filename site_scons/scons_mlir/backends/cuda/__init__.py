"""The CUDA back end: kernels through NVVM into fatbins, and host functions that launch them."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from scons_mlir import emulator
from scons_mlir.backends import lowering, scheduling
from scons_mlir.backends.cuda import attention
from scons_mlir.backends.cuda.attention.tiling import KEY_BLOCKS
from scons_mlir.backends.cuda.byte_dots import use_dp4a
from scons_mlir.backends.cuda.chip import CHIPS, Chip
from scons_mlir.backends.cuda.choice import PickSchedule
from scons_mlir.backends.cuda.device_code import attach_target, to_binary
from scons_mlir.backends.cuda.extents import note_extents
from scons_mlir.backends.cuda.listings import add_ptx
from scons_mlir.backends.cuda.narrowing import round_in_hardware
from scons_mlir.backends.cuda.outline import outline_kernels
from scons_mlir.backends.cuda.pins import require_chip
from scons_mlir.backends.cuda.printing import promote_printed_integers
from scons_mlir.backends.cuda.products.filters import order_filters
from scons_mlir.backends.cuda.products.lowering import LowerProducts, tiled_product
from scons_mlir.backends.cuda.products.tiling import TILES
from scons_mlir.backends.cuda.reference import reference_stages
from scons_mlir.backends.cuda.rounding import with_activations, with_tf32
from scons_mlir.backends.cuda.spread import SCHEDULES
from scons_mlir.backends.cuda.stock_runtime import with_stock_runtime
from scons_mlir.backends.gpu import launches
from scons_mlir.backends.gpu.product import SMALLEST_SIDE
from scons_mlir.backends.target import Emulator, Native, Target
from scons_mlir.errors import UserError
from scons_mlir.kernels.integer_products import multiply_quads
from scons_mlir.kernels.renaming import Renaming
from scons_mlir.kernels.trial import Annotation, Takes
from scons_mlir.passes import HOIST
from scons_mlir.passes.channels import move_channels_last
from scons_mlir.passes.float_math import keep_signs_of_zeros
from scons_mlir.passes.regrouping import KeepOneWay
from scons_mlir.passes.unpacking import FuseUnpacking
from scons_mlir.passes.whole import Divide
from scons_mlir.passes.whole.kind import Threads
from scons_mlir.stage import Stage
from scons_mlir.toolchain import Toolchains

_HERE = Path(__file__).parent

NAMES = list(CHIPS)


def _diagnose(toolchains: Toolchains) -> Iterator[str | UserError]:
    from scons_mlir.backends.cuda.installed import diagnose

    return diagnose(toolchains)


DOCTOR = {"GPU": _diagnose}


LAYOUT = Stage(
    "layout",
    passes=[
        Renaming(KeepOneWay(regroups=True)),
        attention.FUSE,
        move_channels_last,
        Renaming(FuseUnpacking(most_rows=SMALLEST_SIDE - 1)),
        Renaming(multiply_quads),
        order_filters,
        Divide(Threads.MANY),
        *lowering.CLEAN_UP,
    ],
)

BUFFERIZE = scheduling.BUFFERIZE.change(
    passes=[*lowering.BUFFERIZE, scheduling.LOWER_SCRIPTED, *lowering.TO_LOOPS],
    removes=["tensor", "linalg", "bufferization"],
    per_kernel=True,
)

OUTLINE = Stage(
    "outline",
    passes=[
        "scf-for-loop-specialization",  # a whole tile's loop gets a known length, and so wide loads
        outline_kernels,
        note_extents,
        promote_printed_integers,
        keep_signs_of_zeros,
        round_in_hardware,
        use_dp4a,
        "canonicalize",
        "cse",
    ],
    removes=["scf.forall", *scheduling.BUFFERIZE.removes],
    per_kernel=True,
)


def _schedule(chip: Chip) -> Stage:
    """Products and attentions are written out while they have the form that 'choose' saw."""
    passes = list(scheduling.APPLY.passes)
    place = passes.index("canonicalize")
    passes[place:place] = LowerProducts(chip), attention.LowerAttentions(chip)
    return scheduling.APPLY.change(passes=passes, per_kernel=True)


def _nvvm(chip: str) -> Stage:
    return Stage(
        "nvvm",
        passes=[
            "gpu.module(convert-nvgpu-to-nvvm)",
            *lowering.TO_BRANCHES,
            attach_target(chip),
            "gpu.module(strip-debuginfo, convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv},"
            " convert-vector-to-llvm, reconcile-unrealized-casts, canonicalize)",
            "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
            "gpu-to-llvm{use-bare-pointers-for-host use-bare-pointers-for-kernels}",
            "reconcile-unrealized-casts",
            "canonicalize",
        ],
        removes=lowering.LOWERED,
        per_kernel=True,
    )


def target(name: str) -> Target | None:
    if name not in CHIPS:
        if re.fullmatch(r"sm_\d+", name):
            raise UserError(f"'{name}' is not a supported chip. Choose from: {', '.join(NAMES)}.")
        return None
    chip = Chip(name)
    annotations = [
        Annotation(TILES, functools.partial(tiled_product, chip)),
        Annotation(KEY_BLOCKS, functools.partial(attention.tiled_attention, chip)),
    ]
    choose = scheduling.choose_stage(PickSchedule(chip), SCHEDULES, annotations, Takes.MAPPINGS)
    stages = [choose, _schedule(chip), BUFFERIZE, OUTLINE, _nvvm(name)]
    stages += [*to_binary(chip, "nvvm", per_kernel=True), lowering.TRANSLATE, lowering.LLC]
    return Target(
        name,
        stages,
        _device("device.cpp"),
        Emulator("libcuda.so.1", emulator.parts_for(chip.capability)),
        host_device=_device("host_device.cpp"),
        inserted={"fuse": [LAYOUT, HOIST], "split": [launches.STAGE]},
        reference_stages=functools.partial(reference_stages, name),
        options={
            "tf32": with_tf32,
            "activations": with_activations,
            "cuda_runtime": with_stock_runtime,
        },
        check_toolchains=functools.partial(require_chip, name),
        inspect=add_ptx,
    )


def _device(source: str) -> Native:
    sources = ["driver.cpp", "mgpu.cpp", "mgpu_memory.cpp", "exposure.cpp", source]
    return Native("cuda", [_HERE / name for name in sources], needs=["cuda"], precompiled=True)
