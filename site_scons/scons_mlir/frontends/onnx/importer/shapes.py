"""Finds every value's type and shape, and computes what depends only on constants and shapes."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import sympy
from onnx_ir.passes import common
from onnx_shape_inference import OpUsageError, ShapeInferenceError, infer_symbolic_shapes
from onnxscript.optimizer import fold_constants

from ...pytorch.exporter.dialect_files.onnx.registry import LOWERINGS
from ...pytorch.exporter.dialect_files.reshaping import GROUPS
from ...pytorch.exporter.importing import view_groups
from ...pytorch.exporter.refusal import Refusal
from .origins import Origins

_MOST_FOLDED = 1024  # elements
#: By an operator: the positions of the inputs that the build must know.
_KNOWN: dict[str, Sequence[int]] = {
    **dict.fromkeys(("Squeeze", "Unsqueeze"), (1,)),
    **{kind: lowering.known for kind, lowering in LOWERINGS.items()},
    "Slice": (3, 4),
    "Range": (2,),
    "MelWeightMatrix": range(5),  # which is then a constant
    "Col2Im": (1, 2),
}


class NeedsValues(Refusal):
    #: The names of the model's inputs that it would take to know them.
    inputs: Sequence[str] = ()


def forget_shapes(model: Any) -> None:
    """What a file says of them may be stale."""
    for value in _values(model):
        value.shape = None
        value.metadata_props.clear()


def settle(model: Any, origins: Origins, declared: Sequence[Any]) -> Any:
    """The `declared` shapes of the outputs give their ranks, as a last resort."""
    forget_shapes(model)
    _fold(model)
    if any(model.graph.subgraphs()):
        _fold(model := _with_shapes_of_bodies(model))
    if not all(value.shape is not None and value.shape.is_static() for value in _values(model)):
        try:
            infer_symbolic_shapes(model, warn_on_missing=False, adopt_declared_symbols=False)
        except (OpUsageError, ShapeInferenceError) as error:
            raise Refusal(f"the model's shapes do not fit: {error}") from None
        for value in (each for each in _values(model) if each.shape is not None):
            value.shape = ir.Shape(int(str(n)) if str(n).isdigit() else n for n in value.shape)
        _fold(model)
    origins.follow(model)
    for output, shape in zip(model.graph.outputs, declared, strict=True):
        if output.shape is None and shape is not None:
            output.shape = ir.Shape([None] * len(shape))
    for node in model.graph.all_nodes():
        if node.op_type == "Reshape":
            _mark_groups(node)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    return model


def _with_shapes_of_bodies(model: Any) -> Any:
    """Folding infers none across branches and loops. ONNX's names for sizes would hide formulas."""
    model = ir.from_proto(onnx.shape_inference.infer_shapes(ir.to_proto(model)))
    for value in _values(model):
        if value.shape is not None:
            value.shape = ir.Shape(n if isinstance(n, int) else None for n in value.shape)
    return model


def require_settled(model: Any, origins: Origins, inputs: Sequence[str]) -> None:
    def behind(values: Sequence[Any]) -> list[str]:
        return list(filter(_sources(values).__contains__, inputs))

    for node in model.graph.all_nodes():
        needed = [node.inputs[n] for n in _must_know(node) if n < len(node.inputs)]
        if unknown := [value for value in needed if value and not _is_known(value)]:
            raise _needing(node, unknown[0], behind(unknown), origins)
        for output in (each for each in node.outputs if each.name):
            if isinstance(output.type, ir.SequenceType | ir.OptionalType):
                reason = "Sequences and optional values are not supported. Use tensors."
                raise origins.refuse(node, reason)
            if output.type is not None and output.shape is not None:
                continue
            if node.op_type == "If":  # whose branches differ in rank
                raise _needing(node, node.inputs[0], behind(node.inputs[:1]), origins)
            given = ", ".join(f"{x.dtype} {x.shape}" for x in node.inputs if x)
            raise origins.refuse(node, f"Its shape does not follow from its inputs: {given}.")


def _must_know(node: Any) -> Sequence[int]:
    if node.op_type == "Resize" and (
        node.attributes.get_int("antialias")
        or node.attributes.get_string("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        return 1, 2, 3
    return (1,) if node.op_type.startswith("Reduce") else _KNOWN.get(node.op_type, ())


def _needing(node: Any, value: Any, inputs: list[str], origins: Origins) -> Refusal:
    advice = "It follows from open sizes. Give those with fix='NAME=NUMBER'."
    if inputs:
        advice = f"Give it with fix='{' '.join(f'{name}=VALUE' for name in inputs)}'."
    reason = f"The build must know the value of '{value.name}'. {advice}"
    refusal = NeedsValues(str(origins.refuse(node, reason)))
    refusal.inputs = inputs
    return refusal


def _is_known(value: Any) -> bool:
    return ir.convenience.get_const_tensor(value) is not None


def _sources(values: Sequence[Any]) -> set[str]:
    """The names of all whose elements these depend on."""
    seen = set(values)
    for value in (waiting := list(values)):
        if (node := value.producer()) and node.op_type not in ("Shape", "Size"):
            waiting += (fresh := {*filter(None, node.inputs)} - seen)
            seen |= fresh
    return {value.name for value in seen}


def _values(model: Any) -> Iterator[Any]:
    return (each for node in model.graph.all_nodes() for each in node.outputs if each.name)


def _fold(model: Any) -> None:
    for value in _values(model):  # symbolic inference leaves constants on nodes' outputs
        if value.const_value is not None and value.producer().op_type != "Constant":
            _make_constant(value)
    fold_constants(model, onnx_shape_inference=True, should_fold=_is_small)
    common.RemoveUnusedNodesPass()(model)


def _make_constant(value: Any) -> None:
    constant = ir.node("Constant", [], {"value": value.const_value})
    (made,) = constant.outputs
    made.name, made.type, made.shape = f"{value.name}.folded", value.type, value.shape
    value.producer().prepend(constant)
    for user, position in tuple(value.uses()):
        user.replace_input_with(position, made)


def _is_small(node: Any) -> bool:
    shape = node.outputs[0].shape
    return shape is None or not shape.is_static() or math.prod(shape.dims) <= _MOST_FOLDED


def _mark_groups(reshape: Any) -> None:
    shapes = reshape.inputs[0].shape, reshape.outputs[0].shape
    if any(shape is None or shape.has_unknown_dim() for shape in shapes) or shapes[0].is_static():
        return
    if groups := view_groups(*([sympy.sympify(str(size)) for size in each] for each in shapes)):
        reshape.attributes.add(ir.AttrString(GROUPS, json.dumps(groups)))
