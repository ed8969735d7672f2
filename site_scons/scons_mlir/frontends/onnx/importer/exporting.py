"""Has torch-mlir import a simplified graph, lowers that, and writes it as an export."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch  # isort: skip  # first, or torch-mlir loads the system's libstdc++, which is too old
import numpy as np
import onnx
import onnx_ir
import sympy
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ...pytorch.exporter import calling
from ...pytorch.exporter.archive import save_export
from ...pytorch.exporter.dialect_files import lower_module
from ...pytorch.exporter.dialect_files.onnx.quantization import DTYPES
from ...pytorch.exporter.dialect_files.values import from_torch
from ...pytorch.exporter.loading import ENTRY
from ...pytorch.exporter.lowering import new_context
from ...pytorch.exporter.refusal import Refusal
from ...pytorch.exporter.size_checks import check_relation
from .replacing import make_names_unique
from .simplifying import Simplified, simplify


def export(model: Any, source: Path, fixed: Mapping[str, Any], output: Path) -> None:
    logging.disable()
    simple = simplify(model, source, fixed)
    module = lower(simple, source)
    save_export(module, {name: _as_tensor(each) for name, each in simple.weights.items()}, output)


def lower(simple: Simplified, source: Path) -> Any:
    """A module of linalg."""
    _require_types(simple)
    described = {}
    make_names_unique(simple.model)
    for number, node in enumerate(simple.model.graph.all_nodes()):
        described[f"node{number}"] = simple.origins.of(node)
        node.name = f"node{number}"
    module = _import(simple.model)
    with module.context, ir.Location.unknown():
        _check_named_sizes(module.body.operations[0], simple)
        lower_module(module, source, described.get)
        (entry,) = (f for f in module.body if f.attributes["sym_name"].value == ENTRY)
        _sign(entry, simple)
    return module


def _require_types(simple: Simplified) -> None:
    for node in simple.model.graph.all_nodes():
        for value in (*node.inputs, *node.outputs):
            if value and value.name and value.dtype not in DTYPES:
                reason = f"The type {value.dtype} of '{value.name}' is not supported. Use another."
                raise simple.origins.refuse(node, reason)
    for value in simple.model.graph.inputs:
        if value.dtype not in DTYPES:
            raise Refusal(
                f"the type {value.dtype} of '{value.name}' is not supported. Use another."
            )


def _import(model: Any) -> Any:
    model.graph.name = ENTRY
    config = onnx_importer.Config(function_expansion_allowlists_by_domain={})
    known = onnx_importer.ModelInfo(onnx_ir.to_proto(model), config=config)
    module = known.create_module(new_context())
    cache = _Constants(module.context)
    onnx_importer.NodeImporter.define_function(
        known.main_graph, module.operation, cache
    ).import_all()
    return module


class _Constants(onnx_importer.ContextCache):  # type: ignore[misc]
    def tensor_proto_to_attr(self, tensor: Any) -> Any:
        """With their values in place. torch-mlir would make resources, which nothing folds."""
        array, type = onnx.numpy_helper.to_array(tensor), self.tensor_proto_to_builtin_type(tensor)
        if not array.size:
            return ir.Attribute.parse(f"dense<> : {type}")
        if array.dtype == np.bool_:
            return ir.DenseElementsAttr.get([ir.BoolAttr.get(bool(n)) for n in array.flat], type)
        return ir.Attribute.parse(f'dense<"0x{array.tobytes().hex()}"> : {type}')


def _check_named_sizes(entry: Any, simple: Simplified) -> None:
    """Shape inference took sizes of one name to be equal."""
    body, known = entry.regions[0].blocks[0], dict[Any, Any]()
    with ir.InsertionPoint.at_block_begin(body):
        for argument, (name, sizes) in zip(body.arguments, simple.inputs.items(), strict=False):
            for dim, size in enumerate(sizes):
                if isinstance(size, str):
                    given, what = (
                        from_torch(argument).size(dim),
                        f"dimension {dim} of {name} ({size})",
                    )
                    check_relation(given, sympy.Symbol(size), what, known)


def _sign(entry: Any, simple: Simplified) -> None:
    for name in [each for each in entry.attributes if each.startswith("torch.")]:
        del entry.attributes[name]
    weights = [{"scons_mlir.weight": ir.StringAttr.get(name)} for name in simple.weights]
    attributes = map(ir.DictAttr.get, [{}] * len(simple.inputs) + weights)
    entry.attributes["arg_attrs"] = ir.ArrayAttr.get(list(attributes))
    call = {
        "format": calling.FORMAT,
        "parameters": [[name, position] for position, name in enumerate(simple.inputs)],
        "positional": len(simple.inputs),
        "result": {"dict": {name: position for position, name in enumerate(simple.outputs)}},
    }
    entry.attributes["scons_mlir.call"] = ir.StringAttr.get(json.dumps(call))


def _as_tensor(array: Any) -> Any:
    """PyTorch takes no bf16 from NumPy."""
    dtype = DTYPES[onnx.helper.np_dtype_to_tensor_dtype(array.dtype)]
    return torch.from_numpy(array.reshape(-1).view(np.uint8)).view(dtype).reshape(array.shape)
