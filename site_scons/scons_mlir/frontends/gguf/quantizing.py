"""Quantising a checkpoint's matrices, with the arithmetic of llama.cpp's own package."""

import math
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np

from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import read_header, read_setting, weight_files
from scons_mlir.frontends.gguf.blocks import LAYOUTS, Bytes
from scons_mlir.frontends.gguf.tensors import Stored, Tensor

_BLOCK = 32
_WIDTHS = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}
#: How the names of packed weights end: ours, GPTQ's and AWQ's, and compressed-tensors'.
_PACKED = (".weight.quants", ".weight.nibbles", ".qweight", ".weight_packed")
_OUTPUT, _EMBEDDING = "lm_head.weight", "embed_tokens.weight"


def quantized(folder: Path, source: str, kind: str) -> dict[str, Tensor]:
    """`source` is what the user calls the checkpoint."""
    config = read_setting(folder / "config.json")
    stored = dict(sorted(pair for file in weight_files(folder) for pair in _stored(file)))
    if config.get("quantization_config") or any(
        name.endswith(_PACKED) or (_is_matrix(name, each) and each.kind not in _WIDTHS)
        for name, each in stored.items()
    ):
        raise UserError(
            f"{source} is quantised already. Leave out quantize=, or choose a checkpoint in "
            "bf16, f16 or f32."
        )
    chosen = {n for n, each in stored.items() if _is_matrix(n, each) and not each.shape[1] % _BLOCK}
    if not chosen:
        raise UserError(
            f"{source} has nothing to quantise: no matrix called *.weight has a multiple of "
            f"{_BLOCK} columns. Leave out quantize=."
        )
    is_tied = config.get("tie_word_embeddings", str(config.get("model_type")).startswith("gemma"))
    has_output = any(name.endswith(_OUTPUT) for name in stored)
    # Errors in these go straight into the logits. Two copies of a tied matrix must stay equal.
    outputs = (_OUTPUT, _EMBEDDING) if is_tied or not has_output else (_OUTPUT,)
    tensors = {name: each.unchanged() for name, each in stored.items()}
    for name in chosen:
        own, shape = "Q8_0" if name.endswith(outputs) else kind, stored[name].shape
        size = math.prod(shape) // _BLOCK * LAYOUTS[own][0]
        tensors[name] = Tensor(own, shape, size, _blocks(stored[name], own, f"{name} in {source}"))
    return tensors


def _is_matrix(name: str, tensor: Stored) -> bool:
    return name.endswith(".weight") and len(tensor.shape) == 2 and tensor.size > 0


def _stored(file: Path) -> Iterator[tuple[str, Stored]]:
    for name, (kind, shape, start, end) in read_header(file).items():
        size, count = end - start, math.prod(shape)
        width = _WIDTHS.get(kind, size // max(count, 1))
        if min(start, size, *shape) < 0 or size != count * width:
            raise UserError(f"{file} is damaged: {name} does not fit its shape. Fetch it again.")
        yield name, Stored(file, start, size, kind, tuple(shape))


def _blocks(matrix: Stored, kind: str, what: str) -> Iterator[Bytes]:
    for values in matrix.floats():
        if not np.isfinite(values).all():
            raise UserError(f"{what} holds NaN or infinity. Mend it, or leave out quantize=.")
        with np.errstate(all="ignore"):
            rows = gguf.quants.quantize(values, gguf.GGMLQuantizationType[kind])
        if not np.isfinite(rows.reshape(-1, LAYOUTS[kind][0])[:, :2].view("<f2")).all():
            raise UserError(
                f"{what} holds {abs(values).max():g}, for which {kind}'s f16 scale overflows. "
                "Leave out quantize=."
            )
        yield rows
