"""Turns the last structured ops into linalg.generic, where upstream has no pattern for it."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Shaped, Value, generic
from scons_mlir.program.host import rewrite_ops


def normalize_ops(module: Module) -> None:
    if not module.functions():
        raise UserError("the model has no public function. Remove `private` from its entry.")
    for function in module.functions():
        rewrite_ops(function, _as_generic)


def _as_generic(build: Builder, op: Op) -> Value | None:
    if op.name == "tensor.splat":
        destination = build.empty(op.result.type, op.operands[1:])
        return build.add(generic.fill(op.operands[0], destination)).result
    if op.name == "linalg.map":
        *inputs, destination = op.operands
        op.body.arguments.append(Value(Shaped.of(destination.type).element))
        new = build.add(generic.elementwise(inputs, destination, op.body))
        return new.result if new.results else None
    build.add(op)
    return None
