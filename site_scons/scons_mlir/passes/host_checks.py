"""Has the host check the indices of a scheduled loop nest before its launch.

Each assert gets a copy of only the loops that it depends on, which are those along one axis.
"""

from scons_mlir.analysis.parallel import run_in_order
from scons_mlir.analysis.ranges import Bounder
from scons_mlir.ir import Block, Builder, Op, Value, attributes
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.passes.pieces import touches_data

UNCHECKABLE = (
    "a script has mapped or vectorised an op whose indices, divisors or asserts depend on the "
    "data, and those could no longer be checked. Insert the script's stage after 'prepare', which "
    "moves such checks into ops of their own, or give the script to schedules=."
)
_LANES = 32
_IDS = ("gpu.block_id", "gpu.thread_id", "gpu.grid_dim", "gpu.block_dim")


def checks_on_host(scheduled: Op) -> list[Op] | None:
    """None if one depends on what the nest reads."""
    root = Op("", regions=[[Block([], [scheduled.clone()])]])
    if not root.named("cf.assert"):
        return []
    rewrite_ops(root, _launch_as_loops, "gpu.launch")
    if root.named("nvgpu.mma.sync"):
        _for_each_lane(root)
    run_in_order(root)
    parents = {inner: op for op in root.walk() for block in op.blocks() for inner in block.ops}
    owners = {value: op for op in parents for value in op.defined}
    build, bounds = Builder(), Bounder()
    for check in root.named("cf.assert"):
        if not bounds.proves(check.operands[0]):
            if not (needed := _needed(check, parents, owners)):
                return None
            _copy(build, root.body, needed, {})
    return build.ops


def _needed(check: Op, parents: dict[Op, Op], owners: dict[Value, Op]) -> set[Op | Value] | None:
    needed: set[Op | Value] = set()
    waiting = [check]
    for op in waiting:  # it grows
        if op in needed or op not in parents:
            continue
        needed.add(op)
        if op.name not in ("scf.for", "scf.if", "scf.execute_region") and touches_data(op):
            return None
        waiting.append(parents[op])
        for value in op.operands[: 3 if op.name == "scf.for" else None]:
            if owner := owners.get(value):
                is_index = owner.name == "scf.for" and value is owner.body.arguments[0]
                if (owner.regions and not is_index) or "gpu." in owner.name:
                    return None
                needed.add(value)
                waiting.append(owner)
    return needed


def _copy(build: Builder, block: Block, needed: set[Op | Value], new: dict[Value, Value]) -> None:
    for op in (op for op in block.ops if op in needed):
        given = [new.get(value, value) for value in op.operands]
        if op.name == "scf.for" and op.body.arguments[0] in needed:
            with build.each(given[0], given[1], given[2]) as index:
                new[op.body.arguments[0]] = index.value
                _copy(build, op.body, needed, new)
        elif op.name == "scf.for":
            with build.only_if(build.compare("slt", given[0], given[1])):
                _copy(build, op.body, needed, new)
        elif op.name == "scf.if":
            branches = Builder(), Builder()
            for branch, inner in zip(branches, op.blocks(), strict=False):
                _copy(branch, inner, needed, new)
            build.when(given[0], branches[0].ops, branches[1].ops)
        elif op.regions:
            _copy(build, op.body, needed, new)
        else:
            build.add(op.clone(new))


def _for_each_lane(root: Op) -> None:
    """Outside a gpu.launch, a thread's number comes from rewrite_matmul_as_mma_sync."""
    build = Builder()
    with build.each(0, _LANES) as lane:
        rewrite_ops(root, lambda _, __: lane, "gpu.thread_id")
        build.ops += root.body.ops
    root.body.ops = build.ops


def _launch_as_loops(build: Builder, launch: Op) -> list[Value]:
    sizes = launch.operands[:6]
    with build.every(*sizes) as indices:
        ids = [*(index.value for index in indices), *sizes]

        def read(_: Builder, op: Op) -> Value:
            return ids[
                3 * _IDS.index(op.name) + "xyz".index(attributes.case(op.properties["dimension"]))
            ]

        rewrite_ops(launch, read, *_IDS)
        launch.substitute(dict(zip(launch.body.arguments, ids, strict=False)))
        build.ops += launch.body.ops[:-1]
    return []
