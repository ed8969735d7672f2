"""GGUF's blocks, taken apart into plain arrays. No number changes.

A value is scales * group_scales * q - mins * group_mins. docs/quantization.md has the layout.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Arrays = dict[str, NDArray[Any]]

FLOATS = ("F32", "F16", "BF16")


def take_apart(kind: str, rows: Bytes) -> Arrays:
    """From a matrix's rows of blocks to its arrays, by the ends of their names."""
    block_bytes, split = LAYOUTS[kind]
    arrays = split(rows.reshape(-1, block_bytes))
    return {name: array.reshape(len(rows), -1) for name, array in arrays.items()}


def _q8_0(blocks: Bytes) -> Arrays:
    return {"quants": blocks[:, 2:].view(np.int8), "scales": _half(blocks, 0)}


def _small(blocks: Bytes, *, has_min: bool = False, has_fifth: bool = False) -> Arrays:
    arrays = {"nibbles": _nibbles(_fields(blocks[:, -16:], 4, 16)), "scales": _half(blocks, 0)}
    if has_min:
        arrays["mins"] = -_half(blocks, 2)
    if has_fifth:
        arrays["high_bits"] = blocks[:, -20:-16].view(np.int8)
    return arrays


def _k(blocks: Bytes, *, has_fifth: bool = False) -> Arrays:
    # Twelve bytes hold sixteen numbers of six bits. The later groups' are in two pieces.
    scales, mins, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    arrays = {
        "nibbles": _nibbles(_fields(blocks[:, -128:], 4, 32)),
        "scales": _half(blocks, 0),
        "mins": _half(blocks, 2),
        "group_scales": np.hstack([scales & 63, rest & 15 | scales >> 6 << 4]).view(np.int8),
        "group_mins": np.hstack([mins & 63, rest >> 4 | mins >> 6 << 4]).view(np.int8),
    }
    if has_fifth:
        arrays["high_bits"] = _packed(_fields(blocks[:, 16:48], 1, 32), 1).view(np.int8)
    return arrays


def _q6_k(blocks: Bytes) -> Arrays:
    return {
        "nibbles": _nibbles(_fields(blocks[:, :128], 4, 64)),
        "high_bits": _packed(_fields(blocks[:, 128:192], 2, 32), 2).view("<i2"),
        "group_scales": blocks[:, 192:208].view(np.int8),
        "scales": _half(blocks, 208),
    }


def _half(blocks: Bytes, at: int) -> NDArray[Any]:
    return blocks[:, at : at + 2].view("<f2")


def _fields(packed: Bytes, bits: int, run: int) -> Bytes:
    """In the order of their columns: `run` bytes give their lowest fields, then their next."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = packed.reshape(len(packed), -1, 1, run) >> shifts & np.uint8(2**bits - 1)
    return fields.reshape(len(packed), -1)


def _packed(fields: Bytes, bits: int) -> Bytes:
    """Neighbouring columns share a byte, with the first in its lowest bits."""
    step = 8 // bits
    packed = fields[:, ::step].copy()
    for place in range(1, step):
        packed |= fields[:, place::step] << np.uint8(place * bits)
    return packed


def _nibbles(fields: Bytes) -> NDArray[Any]:
    return _packed(fields, 4).view("<i4")


#: The bytes of each type's block, and how to take it apart.
LAYOUTS: dict[str, tuple[int, Callable[[Bytes], Arrays]]] = {
    "Q8_0": (34, _q8_0),
    "Q4_0": (18, _small),
    "Q4_1": (20, partial(_small, has_min=True)),
    "Q5_0": (22, partial(_small, has_fifth=True)),
    "Q5_1": (24, partial(_small, has_min=True, has_fifth=True)),
    "Q4_K": (144, _k),
    "Q5_K": (176, partial(_k, has_fifth=True)),
    "Q6_K": (210, _q6_k),
}
