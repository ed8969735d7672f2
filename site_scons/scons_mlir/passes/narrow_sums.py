"""Sums a product of integers in i32 where only those bits of its i64 sums are used.

torch-mlir writes every product of i32 so. The last bits of a sum or a product depend only on the
last bits of its operands, so no result changes.
"""

import functools
from collections.abc import Mapping

from scons_mlir.analysis.contraction import Contraction
from scons_mlir.analysis.generic import Generic, as_map, filled_with
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Module, Op, Value, linalg, tensors, users_in
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import bit_width

_Users = Mapping[Value, list[Op]]


def narrow_sums(module: Module) -> None:
    for function in module.functions():
        if any(op.result.type == "i64" for op in function.named("arith.muli")):
            pattern = functools.partial(_narrow, users_in(function))
            rewrite_ops(function, pattern, Generic.NAME, within=open_blocks)


def _narrow(users: _Users, build: Builder, op: Op) -> Value | None:
    generic = Generic(op)
    found = Contraction.of(generic) if op.results and generic.is_simple_reduction else None
    first = filled_with(generic.outputs[0]) if found else None
    if not (found and first and first.type == "i64" and _is_truncated(users, op.result)):
        return None
    body = Body(*(argument.type for argument in op.body.arguments[:-1]), "i32")
    factors = []
    for factor in (found.left, found.right):
        number = body.number(body.arguments[factor.position])
        for widening in factor.prologue:
            is_wide = bit_width(widening.result.type) > 32
            type = "i32" if is_wide else widening.result.type
            number = number.resized(type, signed=widening.name == "arith.extsi")
        factors.append(number.resized("i32"))
    sizes = build.sizes(generic.outputs[0])
    start = tensors.filled(build, build.number(first).resized("i32").value, sizes)
    new = generic.copy([*generic.inputs, start], generic.accesses).op
    new.regions = [[body.yielding(body.number(body.arguments[-1]) + factors[0] * factors[1])]]

    body = Body("i32", "i64")  # fusion cancels this against the truncation
    widened = body.yielding(body.number(body.arguments[0]).resized("i64"))
    blank = tensors.empty(build, sizes, "i64")
    return build.add(linalg.generic([build.add(new).result], blank, widened)).result


def _is_truncated(users: _Users, tensor: Value) -> bool:
    """Whether all that reads its elements keeps 32 bits of them at most."""
    for user in users[tensor]:
        if user.name in tensors.RESHAPES:
            if not _is_truncated(users, user.result):
                return False
        elif as_map(user):
            pairs = zip(user.operands, user.body.arguments, strict=True)
            uses = (op for given, element in pairs if given is tensor for op in users[element])
            if not all(
                op.name == "arith.trunci" and bit_width(op.result.type) <= 32 for op in uses
            ):
                return False
        elif user.name != "tensor.dim":
            return False
    return True
