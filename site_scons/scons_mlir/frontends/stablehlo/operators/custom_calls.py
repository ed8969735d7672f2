"""The custom calls and composites that JAX writes, and the hints that change no value."""

import re
from collections.abc import Sequence

from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.operators import elements, reductions, sorts
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Builder, Value


def _unchanged(_: Builder, op: Operator) -> list[Value]:
    return op.operands[: len(op.results)]


def _assert_shape(build: Builder, op: Operator) -> list[Value]:
    """The rest of JAX's message lists every size, through placeholders that ours cannot have."""
    message = re.split(r" +Using the following", op.string("error_message"))[0]
    message = re.sub(r", but found \{\d+\}", "", message)
    message = re.sub(r" \(= \{\d+\}\)|(?<=remainder) \{\d+\}", "", message)
    build.require(sizes.scalar_of(build, op.operands[0]), re.sub(r"\{\d+\}", "?", message))
    return []


_TARGETS: dict[str, Pattern] = {
    "ApproxTopK": sorts.approximate_top_k,
    "LayoutConstraint": _unchanged,
    "Sharding": _unchanged,
    "annotate_device_placement": _unchanged,
    "mhlo.erf": elements.erf,
    "mhlo.topk": sorts.top_k,
    "shape_assertion": _assert_shape,
    "stablehlo.dynamic_reduce_window": reductions.reduce_open_window,
    "stablehlo.dynamic_top_k": sorts.top_k,
    "xla.sdy.FuncResultSharding": _unchanged,
}
_COMPOSITES: dict[str, Pattern] = {"chlo.erf": elements.erf, "chlo.top_k": sorts.top_k}


def _custom_call(build: Builder, op: Operator) -> Value | Sequence[Value]:
    if (target := op.string("call_target_name")) not in _TARGETS:
        raise op.refusal(f"of @{target}")
    return _TARGETS[target](build, op)


def _composite(build: Builder, op: Operator) -> Value | Sequence[Value]:
    if pattern := _COMPOSITES.get(op.string("name")):
        return pattern(build, op)
    return op.lowerer.inline(build, op.function("decomposition"), op.operands)


PATTERNS: dict[str, Pattern] = {
    "sdy.reshard": _unchanged,
    "sdy.sharding_constraint": _unchanged,
    "sdy.sharding_group": _unchanged,
    "stablehlo.composite": _composite,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.optimization_barrier": _unchanged,
}
