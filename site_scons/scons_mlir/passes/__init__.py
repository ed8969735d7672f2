"""The stages that every back end shares: from linalg on tensors to a program and its kernels."""

from pathlib import Path

from scons_mlir.passes import float_math
from scons_mlir.passes.addresses import lower_to_addresses
from scons_mlir.passes.casts import copy_views_cast_to_contiguous
from scons_mlir.passes.constants import link_constants, make_constants_global
from scons_mlir.passes.copy_back import copy_states_back
from scons_mlir.passes.divisions import defuse_divisions
from scons_mlir.passes.empty import drop_empty_loops, skip_empty_slices
from scons_mlir.passes.entries import pack_entries
from scons_mlir.passes.expansions import spell_out_expansions
from scons_mlir.passes.faults import defer_faults, flag_faults, postpone_faults
from scons_mlir.passes.fence import fence_contractions, fence_long_chains, remove_fences
from scons_mlir.passes.float_classes import expand_float_classes
from scons_mlir.passes.folded_lookups import guard_tensors, hide_tables, reveal_tables
from scons_mlir.passes.gathers import clamp_gathers
from scons_mlir.passes.group import group_kernels
from scons_mlir.passes.guards import guard_sizes
from scons_mlir.passes.hoist import hoist_weight_work
from scons_mlir.passes.long_blocks import divide_long_blocks
from scons_mlir.passes.loops import pin_carried_buffers, separate_carried_tensors
from scons_mlir.passes.narrow_sums import narrow_sums
from scons_mlir.passes.normalize import normalize_ops, refuse_calls
from scons_mlir.passes.open_sizes import trace_open_sizes
from scons_mlir.passes.ownership import (
    copy_new_states,
    protect_arguments,
    require_state_in_place,
    view_argument_slices,
)
from scons_mlir.passes.partial import protect_partial_accesses
from scons_mlir.passes.plan import plan_arena
from scons_mlir.passes.preconditions import state_preconditions
from scons_mlir.passes.regrouping import KeepOneWay
from scons_mlir.passes.reopen import reopen_crowded_buffers
from scons_mlir.passes.rounding import expand_rounding_modes, round_integers_once
from scons_mlir.passes.scheduled import unschedule_loops
from scons_mlir.passes.scripts import refuse_unchecked
from scons_mlir.passes.slices import keep_ranks_of_slices
from scons_mlir.passes.split import keep_kernels, keep_program, split_kernels
from scons_mlir.passes.uneven_maps import look_up_uneven_reads
from scons_mlir.passes.whole import (
    Divide,
    describe_accesses,
    drop_plain_bodies,
    drop_unused_calls,
    write_whole_kernels,
)
from scons_mlir.passes.whole.kind import Threads
from scons_mlir.passes.whole.serial import keep_elements_on_device
from scons_mlir.sparse.scatter import resolve_output_accesses
from scons_mlir.stage import Makes, Stage, Transform

DECOMPOSE = Transform(Path(__file__).with_name("decompose.mlir"))


def _in_each_function(*passes: str) -> str:
    """mlir-opt then works on a model's entries side by side."""
    return f"func.func({', '.join(passes)})"


PREPARE = Stage(
    "prepare",
    passes=[
        drop_plain_bodies,
        guard_tensors,  # these three before inline, which canonicalizes
        hide_tables,
        keep_ranks_of_slices,
        "lift-cf-to-scf",
        "lower-affine",
        "inline",
        "symbol-dce",
        _in_each_function("convert-elementwise-to-linalg", "linalg-generalize-named-ops"),
        refuse_calls,
        refuse_unchecked,
        keep_elements_on_device,
        normalize_ops,
        drop_plain_bodies,  # of the calls that it has made
        reveal_tables,
        skip_empty_slices,
        expand_float_classes,
        expand_rounding_modes,
        round_integers_once,
        state_preconditions,
        flag_faults,
        clamp_gathers,
        protect_partial_accesses,
        trace_open_sizes,
        _in_each_function("resolve-shaped-type-result-dims"),
        DECOMPOSE,
        _in_each_function(
            "linalg-generalize-named-ops",
            "canonicalize",
            "linalg-fold-unit-extent-dims",
            "canonicalize",
            "cse",
        ),
    ],
    removes=["tosa", "linalg.softmax", "tensor.pad", "tensor.concat"],
    shared=True,
)

FUSE = Stage(
    "fuse",
    passes=[
        narrow_sums,
        fence_contractions,
        fence_long_chains,
        _in_each_function(
            "linalg-fuse-elementwise-ops",
            "linalg-fold-unit-extent-dims",  # fusion brings some back
            "canonicalize",
        ),
        Transform(Path(__file__).with_name("fold_slices.mlir")),
        "cse",
        remove_fences,
    ],
    shared=True,
)

#: For a back end to insert just before 'group'.
HOIST = Stage("hoist", passes=[hoist_weight_work, _in_each_function("canonicalize")])

# No cse from here to bufferization: it would merge the destinations that this makes private.
GROUP = Stage(
    "group",
    passes=[
        KeepOneWay(regroups=False),
        drop_unused_calls,
        Divide(Threads.MANY),
        skip_empty_slices,
        group_kernels,
        separate_carried_tensors,
        copy_new_states,
        protect_arguments,
        view_argument_slices,
        make_constants_global,
        reopen_crowded_buffers,
        describe_accesses,
    ],
    shared=True,
)

BUFFERIZE = Stage(
    "bufferize",
    passes=[
        _in_each_function("resolve-shaped-type-result-dims", "canonicalize"),
        "eliminate-empty-tensors",
        "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
        " function-boundary-type-conversion=identity-layout-map}",
        # cse makes the two sides of a copy in place the same value.
        _in_each_function("canonicalize", "cse", "canonicalize"),
    ],
    removes=["tensor", "bufferization"],
    shared=True,
)

SPLIT = Stage(
    "split",
    passes=[
        link_constants,
        write_whole_kernels,
        copy_views_cast_to_contiguous,
        pin_carried_buffers,
        copy_states_back,
        require_state_in_place,
        guard_sizes,
        unschedule_loops,
        drop_empty_loops,
        spell_out_expansions,
        split_kernels,
        resolve_output_accesses,
    ],
    shared=True,
    makes=Makes.SPLIT,
)

PLAN = Stage(
    "plan",
    passes=["func.func(canonicalize)", keep_program, postpone_faults, plan_arena],
    removes=["linalg"],
    shared=True,
    makes=Makes.PLAN,
)

ADDRESSES = Stage(
    "addresses",
    passes=[
        defer_faults,
        lower_to_addresses,
        pack_entries,
        *float_math.REWRITES,
        divide_long_blocks,
    ],
    shared=True,
)

LLVM = Stage(
    "llvm",
    passes=[
        "convert-scf-to-cf",  # before canonicalize joins the blocks that were divided for it
        "expand-strided-metadata",
        "canonicalize",
        "affine-expand-index-ops",
        "lower-affine",
        "arith-expand",
        "convert-math-to-funcs{min-width-of-fpowi-exponent=64}",
        "convert-scf-to-cf",
        *float_math.TO_LLVM,
        "convert-to-llvm",
        "reconcile-unrealized-casts",
        "canonicalize",
        "cse",
    ],
    removes=["arith", "cf", "func", "math", "memref", "scf", "builtin.unrealized_conversion_cast"],
    shared=True,
)

TRANSLATE = Stage(
    "translate", tool="mlir-translate", arguments=["--mlir-to-llvmir"], suffix=".ll", shared=True
)

LLC = Stage(
    "llc",
    tool="llc",
    arguments=["-O0", "-relocation-model=pic", "-filetype=obj"],  # it only makes calls
    suffix=".o",
    shared=True,
)

# Users store kernels' names, so what only makes a kernel safe comes after 'split' has named it.
KERNELS = Stage(
    "kernels",
    reads=["split"],
    passes=[keep_kernels, look_up_uneven_reads, defuse_divisions, float_math.expand_whole_powers],
    shared=True,
    makes=Makes.KERNELS,
)

STAGES = [PREPARE, FUSE, GROUP, BUFFERIZE, SPLIT, PLAN, ADDRESSES, LLVM, TRANSLATE, LLC, KERNELS]
