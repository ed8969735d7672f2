"""Removes what a file says about when to compute and when to free. The pipelines decide both."""

import re

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Value, users_in
from scons_mlir.ir.rewriting import inner_blocks_first, rewrite_ops
from scons_mlir.ir.types import is_of_a_dialect, parts_of

_OPS = re.compile(rb"\bbufferization\.dealloc_tensor\b|(?<![\w.@%])async\.")
#: What is left of a token or a group.
_DONE = "i1"
_AS_FUNC = {"async.func": "func.func", "async.call": "func.call", "async.return": "func.return"}


def has_scheduling(printed: bytes) -> bool:
    return (b"async." in printed or b"dealloc_tensor" in printed) and bool(_OPS.search(printed))


def drop_deallocations(module: Module) -> None:
    """Bufferization may give a tensor's buffer to a later result, or free it a second time."""
    rewrite_ops(module.root, lambda _, __: [], "bufferization.dealloc_tensor")


def run_in_order(module: Module) -> None:
    """Each async.execute runs where it stands, which is after all that it can wait for."""
    users = users_in(module.root)

    def lower(build: Builder, op: Op) -> list[Value] | None:
        if op.name == "async.execute":
            *body, end = op.body.ops
            build.ops += body
            return [build.constant("true", _DONE), *end.operands]
        if op.name in ("async.await", "async.await_all"):
            return op.operands[: len(op.results)]
        if op.name == "async.create_group":
            return [build.constant("true", _DONE)]
        if op.name == "async.add_to_group" and not users[op.result]:
            return [build.constant(0)]
        return None

    for task in module.root.named("async.execute"):
        values = [value for value in task.operands if value.type != "!async.token"]
        task.substitute(dict(zip(task.body.arguments, values, strict=True)))
    rewrite_ops(module.root, lower, within=inner_blocks_first)
    for op in module.walk():
        _make_plain(op)


def _make_plain(op: Op) -> None:
    if op.name == "async.func" and op.regions[0]:
        _, results = op.signature
        for block in op.blocks() if results[:1] == ("!async.token",) else ():
            if (end := block.ops[-1]).name == "async.return":
                build = Builder()
                end.operands.insert(0, build.constant("true", _DONE))
                block.ops[-1:-1] = build.ops
    op.name = _AS_FUNC.get(op.name, op.name)
    if op.name.startswith("async."):
        raise UserError(
            f"'{op.name}' is not supported here. Write the model with async.execute and "
            "async.await, and without the number that async.add_to_group returns."
        )
    for value in op.defined:
        value.type = _plain(value.type)
    if op.name == "func.func":
        op.set_signature(*(map(_plain, types) for types in op.signature))


def _plain(type: str) -> str:
    if is_of_a_dialect(type) and (parts := parts_of(type))[0] == "!async.value":
        return _plain(parts[1][0])
    return _DONE if type in ("!async.token", "!async.group") else type
