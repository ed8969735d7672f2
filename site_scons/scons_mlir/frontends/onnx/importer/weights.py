"""Turns a graph's large tensors into inputs, so that all later work is on a small graph."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from ...pytorch.exporter.refusal import Refusal
from .files import external_bytes

#: Elements. What has more is no list of scales, and what has more int64s is no shape.
_MOST_CONSTANTS, _MOST_INDICES = 16, 1024
_SMALL = 64
_WIDER = {
    **dict.fromkeys((ir.DataType.INT4, ir.DataType.INT2), ir.DataType.INT8),
    **dict.fromkeys((ir.DataType.UINT4, ir.DataType.UINT2), ir.DataType.UINT8),
}


def take_weights(model: Any, source: Path) -> dict[str, Any]:
    """By name, in the order of the new inputs, which come last."""
    common.RemoveInitializersFromInputsPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.LiftSubgraphInitializersToMainGraphPass()(model)
    common.RemoveUnusedNodesPass()(model)
    graph, weights = model.graph, {}
    for name, value in list(graph.initializers.items()):
        array = _read(value.const_value, name, source)
        if value.dtype in _WIDER and all(
            n.op_type == "DequantizeLinear" for n in value.consumers()
        ):
            value.dtype = _WIDER[value.dtype]
            array = array.astype(value.dtype.numpy())
        value.const_value = ir.Tensor(array, value.dtype, name=name)
        most = _MOST_INDICES if value.dtype == ir.DataType.INT64 else _MOST_CONSTANTS
        if array.size > most:
            del graph.initializers[name]
            value.const_value, weights[name] = None, array
            graph.inputs.append(value)
    return weights


def _read(tensor: Any, name: str, source: Path) -> Any:
    if not isinstance(tensor, ir.ExternalTensor):
        try:
            return tensor.numpy()
        except ValueError:
            raise Refusal(
                f"the data of '{name}' does not fit its shape. Export the model again."
            ) from None
    data = external_bytes(source, name, str(tensor.location), tensor.offset or 0, tensor.nbytes)
    if tensor.dtype.bitwidth < 8:
        return ir.PackedTensor(np.asarray(data), tensor.dtype, shape=tensor.shape).numpy()
    return np.asarray(data).view(tensor.dtype.numpy()).reshape(tensor.shape.numpy())


def mark_small_factors(model: Any, weights: dict[str, Any]) -> dict[str, Any]:
    """Quantizers often keep to seven bits, which a CPU multiplies faster.

    Such a weight gets another name, so that the program takes none that is larger in its place.
    """
    names = {}
    for value in (each for each in model.graph.inputs if each.name in weights):
        array = weights[value.name]
        uses = [node for node, at in value.uses() if (node.op_type, at) == ("MatMulInteger", 1)]
        if uses and array.dtype == np.int8 and -_SMALL <= array.min() <= array.max() <= _SMALL:
            names[value.name] = f"{value.name} (within {_SMALL})"
            for node in uses:
                node.attributes.add(ir.AttrInt64("bound", _SMALL))
    return {names.get(name, name): array for name, array in weights.items()}
