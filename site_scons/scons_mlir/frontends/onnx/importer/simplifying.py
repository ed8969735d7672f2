"""From a file to a graph without weights, in which every value has a type and a shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common

from .contributed import expand_quantized
from .files import inputs_of, read_fixed, sizes_of
from .gaps import fill_gaps
from .opsets import expand_functions, require_known, upgrade
from .origins import Origins
from .replacing import make_names_unique
from .shapes import forget_shapes, require_settled, settle
from .weights import mark_small_factors, take_weights

#: The first in which a weight need not be an input too.
_IR_VERSION = 4


@dataclass
class Simplified:
    #: Its inputs are the user's, and then the weights.
    model: Any
    #: By each one's name: its sizes, as `sizes_of` gives them.
    inputs: dict[str, list[int | str | None]]
    outputs: list[str]
    weights: dict[str, Any]
    origins: Origins


def simplify(proto: Any, source: Path, fixed: Mapping[str, Any]) -> Simplified:
    arrays, named = read_fixed(proto, fixed)
    inputs = {
        each.name: [
            named.get(size, size) if isinstance(size, str) else size for size in sizes_of(each)
        ]
        for each in inputs_of(proto)
        if each.name not in arrays
    }
    outputs = [each.name for each in proto.graph.output]
    proto.ir_version = max(proto.ir_version, _IR_VERSION)
    model = ir.from_proto(proto)
    _set_inputs(model.graph, inputs, arrays)
    common.InlinePass()(model)
    common.TopologicalSortPass()(model)
    make_names_unique(model)
    origins, declared = Origins(model), [each.shape for each in model.graph.outputs]
    weights = take_weights(model, source)
    forget_shapes(model)
    expand_quantized(model, origins)
    require_known(model, origins)
    fill_gaps(model := upgrade(model), origins)
    model = expand_functions(model, origins)
    model = settle(model, origins, declared)
    require_settled(model, origins, list(inputs))
    return Simplified(model, inputs, outputs, mark_small_factors(model, weights), origins)


def _set_inputs(graph: Any, inputs: Mapping[str, list[Any]], arrays: Mapping[str, Any]) -> None:
    """Sizes get plain names, as shape inference reads a name as a formula."""
    symbols: dict[Any, str] = {}
    for value in graph.inputs:
        if value.name in arrays:
            value.const_value = ir.tensor(arrays[value.name], name=value.name)
            value.shape = value.const_value.shape
            graph.initializers[value.name] = value
        elif value.name in inputs:
            value.shape = ir.Shape(
                size
                if isinstance(size, int)
                else symbols.setdefault(size or (value.name, dim), f"s{len(symbols)}")
                for dim, size in enumerate(inputs[value.name])
            )
