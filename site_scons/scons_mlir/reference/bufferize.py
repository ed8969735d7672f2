"""The four ways from tensors to parallel loops on memrefs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from scons_mlir import program
from scons_mlir.frontends.constants import link_constants, order_constants
from scons_mlir.ir import Module, linalg
from scons_mlir.program.casts import copy_views_cast_to_contiguous
from scons_mlir.program.expansions import spell_out_expansions
from scons_mlir.program.float_classes import expand_float_classes
from scons_mlir.program.normalize import normalize_ops
from scons_mlir.program.partial import forget_kept_outputs, protect_partial_accesses
from scons_mlir.program.rounding import expand_rounding_modes
from scons_mlir.reference.arguments import mark_arguments
from scons_mlir.reference.boundaries import convert_boundaries, own_state_results
from scons_mlir.reference.checks import check_sizes_and_indices
from scons_mlir.reference.gpu_first import allocate_on_device
from scons_mlir.sparse.scatter import resolve_output_accesses
from scons_mlir.stage import Stage, Transform

_Passes = Sequence[str | Callable[[Module], None]]

_DECOMPOSE = Transform(Path(program.__file__).with_name("decompose.mlir"))
_TO_SCF = ["lift-cf-to-scf", "lower-affine"]  # the only loops that can carry and free tensors
_START = ["arith-expand", "eliminate-empty-tensors", "empty-tensor-to-alloc-tensor"]

ONE_SHOT: _Passes = [
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map}"
]

INNER: _Passes = [
    "one-shot-bufferize{allow-return-allocs-from-loops"
    " unknown-type-conversion=identity-layout-map}",
    convert_boundaries,
]

GPU_FIRST: _Passes = [allocate_on_device, *ONE_SHOT]

_DEALLOCATE = [
    "buffer-deallocation-pipeline",
    "convert-bufferization-to-memref",
    "func.func(optimize-allocation-liveness)",  # or every buffer lives until its function ends
]


def _forget_kept_outputs(module: Module) -> None:
    for op in [op for op in module.walk() if op.name == linalg.GENERIC]:
        forget_kept_outputs(op)


_BEFORE_LOOPS: _Passes = [
    "linalg-generalize-named-ops",
    _forget_kept_outputs,
    order_constants,
    link_constants,
    check_sizes_and_indices,
    spell_out_expansions,
]


def stage(variant: _Passes, owns_buffers: bool) -> Stage:
    return Stage(
        "bufferize",
        passes=[
            *([] if owns_buffers else _TO_SCF),
            "convert-elementwise-to-linalg",
            "linalg-generalize-named-ops",
            normalize_ops,
            expand_float_classes,
            expand_rounding_modes,
            protect_partial_accesses,
            _DECOMPOSE,
            "canonicalize",  # moves tensor constants out of loop bodies
            mark_arguments,
            *_START,
            *variant,
            resolve_output_accesses,
            "canonicalize",
            copy_views_cast_to_contiguous,
            *([] if owns_buffers else _DEALLOCATE),
            "convert-bufferization-to-memref",
            *_BEFORE_LOOPS,
            "convert-linalg-to-parallel-loops",
            "canonicalize",
        ],
        removes=["tensor", "linalg", "bufferization"],
    )


def legacy(owns_buffers: bool) -> Stage:
    return Stage(
        "bufferize",
        toolchain="old",
        passes=[
            "convert-elementwise-to-linalg",
            protect_partial_accesses,
            "linalg-fuse-elementwise-ops",  # in place of affine-loop-fusion, which miscompiles
            *_START,
            "func.func(linalg-bufferize, tensor-bufferize)",
            "func.func(linalg-bufferize)",  # for the ops that tensor.pad has become
            "scf-bufferize",
            "func-bufferize",
            "arith-bufferize",
            "func.func(bufferization-bufferize, finalizing-bufferize)",
            *([] if owns_buffers else ["func.func(buffer-deallocation)"]),
            "convert-bufferization-to-memref",
        ],
        removes=["tensor", "bufferization"],
    )


def legacy_loops(owns_buffers: bool) -> Stage:
    return Stage(
        "loops",
        passes=[
            *([mark_arguments] if owns_buffers else []),  # what was a tensor is never written
            own_state_results,
            *_BEFORE_LOOPS,
            "convert-linalg-to-affine-loops",
            "func.func(affine-parallelize)",
            "lower-affine",
            "canonicalize",
        ],
        removes=["linalg", "affine"],
    )
