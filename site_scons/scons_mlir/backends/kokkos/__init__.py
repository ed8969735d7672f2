"""The Kokkos back end: the whole program as portable C++, and an executable from that."""

from scons_mlir.backends import host, lowering, scheduling
from scons_mlir.backends.kokkos import loops, sources
from scons_mlir.backends.kokkos.choice import MACHINE, SCHEDULES, pick_schedule
from scons_mlir.backends.target import Native, Target
from scons_mlir.engine.cxx import RUNTIME, identifier
from scons_mlir.ir import Module
from scons_mlir.kernels.machine import this_cpu
from scons_mlir.kernels.packing import Pack
from scons_mlir.kernels.renaming import Renaming
from scons_mlir.passes import HOIST
from scons_mlir.passes.channels import move_channels_last
from scons_mlir.passes.unpacking import FuseUnpacking
from scons_mlir.stage import Makes, Stage

NAMES = ["kokkos"]

LAYOUT = Stage(
    "layout",
    passes=[
        move_channels_last,
        Renaming(FuseUnpacking()),
        *lowering.CLEAN_UP,
        Pack(MACHINE),
        *lowering.CLEAN_UP,
    ],
)

PARALLEL = Stage(
    "parallel",
    passes=[
        loops.separate_whole_tiles,
        loops.share_reductions,
        loops.spell_tile_counts,
        "func.func(promote-buffers-to-stack{max-alloc-size-in-bytes=16384})",
        "convert-linalg-to-loops",
        "canonicalize",
        "fold-memref-alias-ops",
        "scf-forall-to-parallel",
        *sources.TO_EMITTED,
        "mem2reg",
        "cse",
        "canonicalize",
        loops.mark_simd_loops,
    ],
    removes=[*scheduling.BUFFERIZE.removes, "affine", "scf.forall"],
)

EMIT = Stage(
    "emit",
    function=sources.emit,
    reads=["parallel", "plan"],
    files=sources.FOR_KERNELS,
    suffix=".cpp",
    makes=Makes.SOURCE,
)


def _keep_signature(module: Module) -> None:
    """The emitted C++ takes the entries' place. What describes them to the runtime stays."""
    prefixes = ("_mlir_ciface_", "sconsMlirSignature")
    kept = [op for op in module.ops if op.symbol.startswith(prefixes)]
    called = {op.callee for function in kept for op in function.walk()}
    module.ops = [op for op in module.ops if op in kept or op.symbol in called - {""}]


SIGNATURE = Stage("signature", passes=[_keep_signature])

#: 'compile' takes in the rest of it, device.cpp.
_DEVICE = Native(
    "kokkos", [sources.HERE / "start.cpp"], libraries=["libomp.so"], included=[host.FEATURES_HEADER]
)


def target(name: str) -> Target | None:
    if name not in NAMES:
        return None
    stages = [
        scheduling.choose_stage(pick_schedule, SCHEDULES),
        scheduling.APPLY,
        lowering.TO_BUFFERS,
        PARALLEL,
        EMIT,
        Stage(
            "compile",
            function=sources.CompileForRuntime(this_cpu()),
            reads=["emit", "plan"],
            needs=["kokkos"],
            files=[sources.HERE / "device.cpp", sources.TEMPLATES, RUNTIME / "include"],
            suffix=".o",
        ),
    ]
    return Target(
        name,
        stages,
        _DEVICE,
        inserted={"fuse": [LAYOUT, HOIST], "addresses": [SIGNATURE]},
        by_products=_source_and_header,
    )


def _source_and_header(model: str) -> dict[str, Stage]:
    files = [sources.TEMPLATES, sources.SUPPORT]
    reads, name = [Makes.SOURCE, Makes.PLAN, Makes.CONSTANTS], identifier(model)
    header = Stage("header", function=sources.WriteHeader(model), reads=[Makes.PLAN], files=files)
    source = Stage("source", function=sources.WriteSource(model), reads=reads, files=files)
    return {f"{name}.hpp": header, f"{name}.cpp": source}
