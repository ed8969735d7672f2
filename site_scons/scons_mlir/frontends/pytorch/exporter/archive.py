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
from .joining import add_starting_values, join_entries
from .lowering import clean_up, explaining, lower, new_context
from .refusal import Refusal, blaming
from .signature import finish_signature
from .stored import find_stored, require_apart
from .tracing import Entry, Traced

FORMAT = 1


def write_archive(traced: Traced, output: Path) -> None:
    require_apart(traced)
    graphs = {
        name: flatten(each.program, bool(each.written)) for name, each in traced.entries.items()
    }
    stored, example = find_stored(traced, graphs), _example(traced, graphs)
    modules, context = {}, new_context()
    for name, graph in graphs.items():
        modules[name] = module = import_graph(graph.module, context)
        with explaining(module, graph.blame) as refuse:
            lower(module, refuse)
        finish_signature(module, graph, traced.entries[name], stored.names[name])
        clean_up(module)
    module = join_entries(modules)
    weights = stored.weights | add_starting_values(module, stored.states)
    save_export(module, weights | {"scons_mlir.example": _as_tensor(example)}, output)


def save_export(module: Any, weights: dict[str, Any], output: Path) -> None:
    tensors, program = _unshared(weights), str(module).encode()
    tensors["scons_mlir.program"] = _as_tensor(program)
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


def _example(traced: Traced, graphs: dict[str, Graph]) -> bytes:
    """A .npz for `check`. numpy.savez would put the time of day in it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, entry in traced.entries.items():
            prefix = f"{name}/" if len(graphs) > 1 else ""
            for kind, tensors in (("in", entry.inputs), ("out", _results(entry, graphs[name]))):
                for position, tensor in enumerate(tensors):
                    wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
                    member = zipfile.ZipInfo(f"{prefix}{kind}{position}.npy")
                    with archive.open(member, "w", force_zip64=True) as file:
                        np.save(file, wide.numpy(force=True))
    return buffer.getvalue()


def _results(entry: Entry, graph: Graph) -> list[Any]:
    if lost := sorted(entry.changed.keys() - graph.updated):
        raise Refusal(
            f"the model changes its input '{list(graph.inputs)[lost[0]]}' in a way that "
            "torch.export does not trace, such as through .data. Use copy_() or another operator."
        )
    return entry.outputs + [entry.changed.get(n, entry.inputs[n]) for n in graph.updated]


def _as_tensor(data: bytes) -> Any:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
