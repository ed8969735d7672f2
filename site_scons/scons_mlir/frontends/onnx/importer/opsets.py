"""Brings a graph to a recent opset, and replaces operators by their function bodies."""

import contextlib
from typing import Any

import onnx
import onnx.inliner
import onnx.version_converter
import onnx_ir as ir
from onnx_shape_inference import OpUsageError, ShapeInferenceError, infer_symbolic_shapes

from ...pytorch.exporter.dialect_files.onnx.registry import LOWERINGS
from ...pytorch.exporter.refusal import Refusal
from .origins import Origins

#: torch-mlir reads older operators as if they were of this one.
_OLDEST = 19
#: Before it, shape inference counts a window that starts in the padding, which no runtime does.
_WITH_RIGHT_POOLS = 22
#: Their bodies are slower than torch-mlir's lowerings, or lose digits.
_WHOLE = {
    *("Clip", "Gelu", "LayerNormalization", "LeakyRelu", "Relu"),
    *("Range", "Softplus", "Mish", "PRelu", "GreaterOrEqual", "LessOrEqual", "DepthToSpace"),
    "CastLike",  # which becomes a Cast
    *LOWERINGS,
}
#: torch-mlir has no lowering of these, or one that fails.
_LACKING = ("DeformConv", "DequantizePacked", "ImageDecoder", "MaxRoiPool", "RoiAlign", "Unique")
_RANDOM = ("Random", "Bernoulli", "Multinomial")


def require_known(model: Any, origins: Origins) -> None:
    if model.opset_imports.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise Refusal(
            f"the model is of opset {model.opset_imports['']}, and the pinned ONNX knows {newest}. "
            "Export it with an earlier one."
        )
    given = {*model.graph.inputs, *model.graph.initializers.values()}
    given.update(*(graph.inputs for graph in model.graph.subgraphs()))
    used = (value for node in model.graph.all_nodes() for value in node.inputs if value)
    for value in (*used, *model.graph.outputs):
        if not value.producer() and value not in given:
            raise Refusal(f"the model is damaged: nothing makes '{value.name}'. Export it again.")
    for node in model.graph.all_nodes():
        if not (schema := _schema(model, node)):
            raise origins.refuse(node, "ONNX does not define it. Export with standard operators.")
        if node.op_type.startswith(_RANDOM):
            raise origins.refuse(node, "Random numbers are not supported. Pass them as an input.")
        if node.op_type in _LACKING:
            raise origins.refuse(node, "It is not supported. Export the model without it.")
        if node.op_type == "Scan" and schema.since_version < 9:  # ONNX's converter drops the batch
            raise origins.refuse(node, "It is supported from opset 9 on. Export with a later one.")
        if node.domain and not _has_body(schema):
            raise origins.refuse(node, "Its domain is not supported. Use the operators of ai.onnx.")


def upgrade(model: Any) -> Any:
    old = model.opset_imports.setdefault("", _OLDEST)
    rounds_up = any(node.attributes.get_int("ceil_mode") for node in model.graph.all_nodes())
    if old >= (new := _WITH_RIGHT_POOLS if rounds_up else _OLDEST):
        return model
    with contextlib.suppress(OpUsageError, ShapeInferenceError):  # which is reported later
        # Where it knows no rank, the converter wraps a Softmax in reshapings.
        infer_symbolic_shapes(model, warn_on_missing=False)
    try:
        model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), new))
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        reason = str(error).rpartition("failed: ")[2]
        raise Refusal(
            f"ONNX cannot convert the model from opset {old}: {reason}\nExport it with a later one."
        ) from None
    return model


def expand_functions(model: Any, origins: Origins) -> Any:
    """A body may depend on the types, and may use other functions."""
    while nodes := [node for node in model.graph.all_nodes() if _is_expanded(model, node)]:
        kinds = [(nodes[0].domain, nodes[0].op_type)]  # the types in its body are not known yet
        typed = onnx.shape_inference.infer_shapes(ir.to_proto(model))
        try:
            inlined = onnx.inliner.inline_selected_functions(typed, kinds, False, True)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise origins.refuse(nodes[0], f"ONNX cannot expand it: {error}") from None
        names = {nodes[0].outputs[0].name: nodes[0].op_type}
        model = ir.from_proto(inlined)
        origins.follow(model)
        for node in model.graph.all_nodes():
            if names.get(node.outputs[0].name) == node.op_type:
                raise origins.refuse(
                    node, "ONNX has no body for these arguments. Use other operators."
                )
    return model


def _is_expanded(model: Any, node: Any) -> bool:
    return node.op_type not in _WHOLE and _has_body(_schema(model, node))


def _has_body(schema: Any) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def _schema(model: Any, node: Any) -> Any:
    try:
        return onnx.defs.get_schema(node.op_type, model.opset_imports[node.domain], node.domain)
    except (KeyError, onnx.defs.SchemaError):
        return None
