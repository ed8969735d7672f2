"""Slices and transposes with open sizes. Upstream fails unless it infers the very same type."""

from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Builder, Value, tensors


def _slice(build: Builder, op: Operator) -> Value | None:
    if op.input.is_static and op.result.is_static:
        return None
    starts, sizes = op.numbers(1, "start"), op.numbers(2, "size")
    axes = zip(starts, sizes, build.sizes(op.operands[0]), strict=True)
    bounds = [
        (start, (build.number(whole) - start).held if size == -1 else size, 1)
        for start, size, whole in axes
    ]
    part = tensors.extract_slice(build, op.operands[0], bounds)
    return build.cast("tensor.cast", part, op.result.tensor)


def _transpose(build: Builder, op: Operator) -> Value | None:
    if op.input.is_static and op.result.is_static:
        return None
    turned = tensors.transpose(build, op.operands[0], op.numbers(1, "perms"))
    return build.cast("tensor.cast", turned, op.result.tensor)


PATTERNS = {"slice": _slice, "transpose": _transpose}
