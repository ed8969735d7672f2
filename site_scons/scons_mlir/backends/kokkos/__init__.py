"""The Kokkos back end: the whole program as portable C++, and an executable from that."""

from scons_mlir.backends import lowering, scheduling
from scons_mlir.backends.kokkos import sources
from scons_mlir.backends.kokkos.choice import MACHINE, SCHEDULES, pick_schedule
from scons_mlir.backends.kokkos.loops import (
    mark_simd_loops,
    separate_whole_tiles,
    share_reductions,
    spell_tile_counts,
)
from scons_mlir.backends.target import Native, Target
from scons_mlir.engine.cxx import RUNTIME, identifier
from scons_mlir.ir import Module
from scons_mlir.kernels.machine import this_cpu
from scons_mlir.kernels.packing import Pack
from scons_mlir.passes import HOIST
from scons_mlir.passes.channels import move_channels_last
from scons_mlir.stage import Makes, Stage

NAMES = ["kokkos"]

LAYOUT = Stage(
    "layout", passes=[move_channels_last, *lowering.CLEAN_UP, Pack(MACHINE), *lowering.CLEAN_UP]
)

PARALLEL = Stage(
    "parallel",
    passes=[
        separate_whole_tiles,
        share_reductions,
        spell_tile_counts,
        "func.func(promote-buffers-to-stack{max-alloc-size-in-bytes=16384})",
        "convert-linalg-to-loops",
        "canonicalize",
        "fold-memref-alias-ops",
        "scf-forall-to-parallel",
        *sources.TO_EMITTED,
        "mem2reg",
        "cse",
        "canonicalize",
        mark_simd_loops,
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
    kept = [
        op for op in module.ops if op.symbol.startswith(("_mlir_ciface_", "sconsMlirSignature"))
    ]
    called = {op.callee for function in kept for op in function.walk()}
    module.ops = [op for op in module.ops if op in kept or op.symbol in called - {""}]


SIGNATURE = Stage("signature", passes=[_keep_signature])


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
        Native("kokkos", [], libraries=["libomp.so"]),  # 'compile' takes in device.cpp
        inserted={"fuse": [LAYOUT, HOIST], "addresses": [SIGNATURE]},
        by_products=_source_and_header,
    )


def _source_and_header(model: str) -> dict[str, Stage]:
    files = [sources.TEMPLATES, sources.SUPPORT]
    write_source, reads = sources.WriteSource(model), [Makes.SOURCE, Makes.PLAN, Makes.CONSTANTS]
    return {
        f"{identifier(model)}.hpp": Stage(
            "header", function=sources.WriteHeader(model), reads=[Makes.PLAN], files=files
        ),
        f"{identifier(model)}.cpp": Stage(
            "source", function=write_source, reads=reads, files=files
        ),
    }
