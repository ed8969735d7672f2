"""Tensors that are read and written a slab of rows at a time."""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scons_mlir.errors import UserError
from scons_mlir.frontends.gguf.blocks import LAYOUTS, Bytes, take_apart

_SLAB = 2**22  # bytes
_ALIGNMENT = 64
_TYPES = {"int8": "I8", "int16": "I16", "int32": "I32", "float16": "F16"}


class Tensor(NamedTuple):
    """One to write."""

    #: As GGUF or safetensors names it.
    kind: str
    shape: tuple[int, ...]
    size: int
    slabs: Iterable[Bytes]


@dataclass(frozen=True)
class Stored:
    """One in a file."""

    path: Path
    offset: int
    size: int
    kind: str
    shape: tuple[int, ...]

    def slabs(self, together: int = 1) -> Iterator[Bytes]:
        """The bytes of whole rows, in multiples of `together`. A vector's rows are its elements."""
        if not self.size:
            return
        row = self.size // (self.shape[0] if self.shape else 1)
        step = max(1, _SLAB // (row * together)) * row * together
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for done in range(0, self.size, step):
                wanted = min(step, self.size - done)
                if len(data := file.read(wanted)) < wanted:
                    raise UserError(f"{self.path} was cut short while it was read. Build again.")
                yield np.frombuffer(data, np.uint8).reshape(-1, row)

    def unchanged(self) -> Tensor:
        return Tensor(self.kind, self.shape, self.size, self.slabs())

    def floats(self) -> Iterator[NDArray[np.float32]]:
        for slab in self.slabs():
            if self.kind == "BF16":
                yield (slab.view("<u2").astype(np.uint32) << 16).view(np.float32)
            else:
                yield slab.view(f"<f{int(self.kind[1:]) // 8}").astype(np.float32)


def from_floats(values: NDArray[np.float32]) -> Tensor:
    return Tensor("F32", values.shape, values.nbytes, [values.view(np.uint8)])


def write_safetensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """A quantised matrix becomes its arrays."""
    arrays = {
        name + end: array for name in sorted(tensors) for end, array in _arrays(tensors[name])
    }
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    places, end = {}, 0
    # The format allows no gaps, so arrays whose sizes would misalign others come last.
    for name in sorted(arrays, key=lambda name: -math.gcd(arrays[name].size, _ALIGNMENT)):
        kind, shape, size, _ = arrays[name]
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [end, end + size]}
        places[name], end = end, end + size
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    with path.open("wb") as file:
        start = file.write(struct.pack("<Q", len(text)) + text)
        for name, tensor in tensors.items():
            for slab in tensor.slabs:
                for suffix, piece in _pieces(tensor.kind, slab):
                    file.seek(start + places[name + suffix])
                    places[name + suffix] += file.write(piece.tobytes())


def _pieces(kind: str, slab: Bytes) -> list[tuple[str, NDArray[Any]]]:
    if kind not in LAYOUTS:
        return [("", slab)]
    return [(f".{name}", array) for name, array in take_apart(kind, slab).items()]


def _arrays(tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    if tensor.kind not in LAYOUTS:
        yield "", tensor
        return
    rows = tensor.shape[0]
    for suffix, row in _pieces(tensor.kind, np.zeros((1, tensor.size // rows), np.uint8)):
        yield suffix, Tensor(_TYPES[row.dtype.name], (rows, row.size), rows * row.nbytes, ())
