"""Scatters, slices and transposes with open sizes, and parts of unsigned tensors.

Upstream makes a loop on the host of a scatter. It fails on open sizes unless it infers their type,
and drops the sign on one side of a slice.
"""

import itertools

from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Body, Builder, Value, linalg, tensors
from scons_mlir.ir.types import is_unsigned
from scons_mlir.passes.preconditions import OUTSIDE
from scons_mlir.passes.whole.kind import Calls
from scons_mlir.passes.whole.scatter import overwrite


def _slice(build: Builder, op: Operator) -> Value | None:
    if op.input.is_static and op.result.is_static and not is_unsigned(op.input.element):
        return None
    starts, sizes = op.numbers(1, "start"), op.numbers(2, "size")
    axes = zip(starts, sizes, build.sizes(op.operands[0]), strict=True)
    bounds = [
        (start, (build.number(whole) - start).held if size == -1 else size, 1)
        for start, size, whole in axes
    ]
    part = tensors.extract_slice(build, op.operands[0], bounds)
    return build.cast("tensor.cast", part, op.result.tensor)


def _concat(build: Builder, op: Operator) -> Value | None:
    if not is_unsigned(op.input.element):
        return None
    axis, sizes = op.integer("axis"), build.sizes(op.operands[0])
    lengths = (build.number(build.sizes(part)[axis]) for part in op.operands)
    *starts, end = itertools.accumulate(lengths, initial=build.number(0))
    whole = tensors.empty(build, [*sizes[:axis], end.held, *sizes[axis + 1 :]], op.input.element)
    for part, start in zip(op.operands, starts, strict=True):
        bounds = [(start.held if n == axis else 0, x, 1) for n, x in enumerate(build.sizes(part))]
        whole = tensors.insert_slice(build, part, whole, bounds)
    return build.cast("tensor.cast", whole, op.result.tensor)


def _transpose(build: Builder, op: Operator) -> Value | None:
    if op.input.is_static and op.result.is_static:
        return None
    turned = tensors.transpose(build, op.operands[0], op.numbers(1, "perms"))
    return build.cast("tensor.cast", turned, op.result.tensor)


def scatter(calls: Calls, op: Operator) -> Value:
    (values, indices, updates), build = op.operands, calls.build
    body = Body(indices.element, "i64")
    place = body.as_index(body.arguments[0])
    body.require(body.compare("ult", place, build.sizes(values)[1]), OUTSIDE)
    room = tensors.empty(build, [*build.sizes(indices), 1], "i64")
    checked = linalg.generic(
        [indices], room, body.yielding(body.as_i64(place)), [linalg.identity(2)]
    )
    written = overwrite(calls, build.add(checked).result, updates, values, 1)
    return build.cast("tensor.cast", written, op.result.tensor)


PATTERNS = {"concat": _concat, "slice": _slice, "transpose": _transpose}
