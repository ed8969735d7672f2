"""The CUDA back end: kernels through NVVM into a fatbin, and host functions that launch them."""

import re
from pathlib import Path

from scons_mlir import program
from scons_mlir.backends import lowering, scheduling
from scons_mlir.backends.cuda import emulator, launches
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.choice import PickSchedule
from scons_mlir.backends.cuda.emulator.extents import note_extents
from scons_mlir.backends.cuda.outline import outline_kernels
from scons_mlir.backends.cuda.products.filters import order_filters
from scons_mlir.backends.cuda.products.lowering import LowerProducts, tiled_product
from scons_mlir.backends.cuda.products.tiling import TILES
from scons_mlir.backends.cuda.spread import SCHEDULES
from scons_mlir.backends.target import Emulator, Native, Target
from scons_mlir.backends.trial import Annotation
from scons_mlir.errors import UserError
from scons_mlir.ir import Module
from scons_mlir.program.channels import move_channels_last
from scons_mlir.stage import Stage

_HERE = Path(__file__).parent

#: The oldest PTX that knows each chip, so that old drivers can still compile it for newer GPUs.
_PTX_VERSIONS = {
    **{"sm_75": 71, "sm_80": 71, "sm_86": 71, "sm_87": 74, "sm_89": 78, "sm_90": 78, "sm_90a": 80},
    **{"sm_100": 86, "sm_101": 86, "sm_103": 88, "sm_120": 87, "sm_121": 88},
    **{"sm_88": 90, "sm_110": 90},  # pinned.py refuses these until the pins know them
}
NAMES = list(_PTX_VERSIONS)


def attach_target(chip: str) -> str:
    return f"nvvm-attach-target{{chip={chip} features=+ptx{_PTX_VERSIONS[chip]} O=3}}"


def _remove_timings(module: Module) -> None:
    """They would make every build's output differ."""
    for op in module.ops:
        if op.name == "gpu.binary":
            timings = r"\w+TimeInMs = \d+ : i64(, )?"
            op.properties["objects"] = re.sub(timings, "", op.properties["objects"] or "")


LAYOUT = Stage(
    "layout",
    passes=[
        move_channels_last,
        order_filters,
        "resolve-shaped-type-result-dims",
        "canonicalize",
        "cse",
    ],
)

OUTLINE = Stage(
    "outline",
    passes=[
        "scf-for-loop-specialization",  # a whole tile's loop gets a known length, and so wide loads
        outline_kernels,
        note_extents,
        "canonicalize",
        "cse",
    ],
    removes=["scf.forall"],
)


def _schedule(chip: Chip) -> Stage:
    """Products are written out while their kernels still have the form that 'choose' saw."""
    passes = list(scheduling.APPLY.passes)
    passes.insert(passes.index("canonicalize"), LowerProducts(chip))
    return scheduling.APPLY.change(passes=passes)


def _nvvm(chip: str) -> Stage:
    return Stage(
        "nvvm",
        passes=[
            *lowering.TO_BRANCHES,
            attach_target(chip),
            "gpu.module(strip-debuginfo, convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv},"
            " reconcile-unrealized-casts, canonicalize)",
            "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
            "gpu-to-llvm{use-bare-pointers-for-host use-bare-pointers-for-kernels}",
            "reconcile-unrealized-casts",
            "canonicalize",
        ],
        removes=lowering.LOWERED,
    )


BINARY = Stage(
    "binary",
    passes=[
        "gpu-module-to-binary{format=fatbin section=.nv_fatbin}",  # where cuobjdump looks
        _remove_timings,
    ],
    needs=["cuda"],
    removes=["gpu.module"],
)

LLC = Stage(
    "kernel-llc",
    tool="llc",
    arguments=["-O1", "-relocation-model=pic", "-filetype=obj"],
    suffix=".o",
)


def target(name: str) -> Target | None:
    if name not in _PTX_VERSIONS:
        if re.fullmatch(r"sm_\d+", name):
            raise UserError(f"'{name}' is not a supported chip. Choose from: {', '.join(NAMES)}.")
        return None
    stages = [
        scheduling.choose_stage(
            PickSchedule(Chip(name)), SCHEDULES, [Annotation(TILES, tiled_product)]
        ),
        _schedule(Chip(name)),
        scheduling.BUFFERIZE,
        OUTLINE,
        _nvvm(name),
        BINARY,
        lowering.TRANSLATE,
        LLC,
    ]
    driver = Native("emulator", sorted(_HERE.glob("emulator/*.cpp")), ["cuda"], emulator.LIBRARIES)
    stand_in = Emulator("libcuda.so.1", emulator.STAGES, driver)
    inserted = {"fuse": [LAYOUT, program.HOIST], "split": [launches.STAGE]}
    device, host_device = _device("device.cpp"), _device("host_device.cpp")
    return Target(name, stages, device, stand_in, host_device, inserted)


def _device(source: str) -> Native:
    sources = ["driver.cpp", "mgpu.cpp", "mgpu_memory.cpp", source]
    return Native("cuda", [_HERE / name for name in sources], needs=["cuda"])
