"""The four ways from tensors to parallel loops on memrefs."""

from collections.abc import Callable, Sequence

from scons_mlir.analysis.generic import Generic
from scons_mlir.backends.reference.arguments import mark_arguments
from scons_mlir.backends.reference.boundaries import convert_boundaries, own_state_results
from scons_mlir.backends.reference.checks import check_sizes_and_indices
from scons_mlir.backends.reference.gpu_first import allocate_on_device
from scons_mlir.backends.reference.modules import merge_inner_modules
from scons_mlir.ir import Builder, Module, rewrite
from scons_mlir.passes import DECOMPOSE
from scons_mlir.passes.casts import copy_views_cast_to_contiguous
from scons_mlir.passes.constants import link_constants, order_constants
from scons_mlir.passes.expansions import spell_out_expansions
from scons_mlir.passes.float_classes import expand_float_classes
from scons_mlir.passes.normalize import normalize_ops
from scons_mlir.passes.partial import forget_kept_outputs, protect_partial_accesses
from scons_mlir.passes.regrouping import KeepOneWay
from scons_mlir.passes.rounding import expand_rounding_modes, round_integers_once
from scons_mlir.sparse.scatter import resolve_output_accesses
from scons_mlir.stage import Stage

_Passes = Sequence[str | Callable[[Module], None]]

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


@rewrite(Generic)
def _forget_kept_outputs(_: Builder, generic: Generic) -> None:
    forget_kept_outputs(generic)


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
            KeepOneWay(regroups=False),
            *([merge_inner_modules] if owns_buffers else _TO_SCF),
            "convert-elementwise-to-linalg",
            "linalg-generalize-named-ops",
            normalize_ops,
            expand_float_classes,
            expand_rounding_modes,
            round_integers_once,
            protect_partial_accesses,
            DECOMPOSE,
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
