"""The export's one output: a safetensors file of the weights, with two more tensors of bytes."""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from .graph import Graph, flatten
from .importing import import_graph
from .lowering import clean_up, explaining, lower, new_context
from .refusal import Refusal, blaming
from .signature import finish_signature
from .tracing import Traced

FORMAT = 1


def write_archive(traced: Traced, output: Path) -> None:
    graph = flatten(traced.program)
    example = _example(traced, graph)
    module = import_graph(graph.module, new_context())
    with explaining(module, graph.blame) as refuse:
        lower(module, refuse)
    finish_signature(module, graph, traced)
    clean_up(module)
    tensors = _unshared(graph.weights)
    program = str(module).encode()
    tensors["scons_mlir.program"] = _as_tensor(program)
    tensors["scons_mlir.example"] = _as_tensor(example)
    with blaming("the weights could not be saved"):
        # One key, as safetensors writes several in any order.
        mark = {"format": FORMAT, "program": hashlib.sha256(program).hexdigest()}
        metadata = {"scons_mlir": json.dumps(mark)}
        safetensors.torch.save_file(tensors, output, metadata)


def _unshared(weights: dict[str, Any]) -> dict[str, Any]:
    """safetensors refuses tensors that share memory."""
    seen, tensors = set(), {}
    for name, weight in weights.items():
        tensor = weight.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        tensors[name] = tensor.clone() if storage in seen else tensor
        seen.add(storage)
    return tensors


def _example(traced: Traced, graph: Graph) -> bytes:
    """A .npz for `check`. numpy.savez would put the time of day in it."""
    if lost := sorted(traced.changed.keys() - graph.updated):
        raise Refusal(
            f"the model changes its input '{list(graph.inputs)[lost[0]]}' in a way that "
            "torch.export does not trace, such as through .data. Use copy_() or another operator."
        )
    outputs = traced.outputs + [traced.changed.get(n, traced.inputs[n]) for n in graph.updated]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for kind, tensors in (("in", traced.inputs), ("out", outputs)):
            for position, tensor in enumerate(tensors):
                wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
                member = zipfile.ZipInfo(f"{kind}{position}.npy")
                with archive.open(member, "w", force_zip64=True) as file:
                    np.save(file, wide.numpy(force=True))
    return buffer.getvalue()


def _as_tensor(data: bytes) -> Any:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
