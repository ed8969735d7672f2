"""Fourier transforms, as products with a matrix, and determinants."""

import math
from typing import Any

import torch

from ...decompositions.registry import take_along, wide
from ...refusal import Refusal
from .registry import lowers

#: A transform's matrix grows with the square of its length, and elimination is unrolled.
_LONGEST_TRANSFORM, _LARGEST_MATRIX = 4096, 32


def _require_at_most(size: Any, most: int) -> None:
    if not isinstance(size, int) or size > most:
        raise Refusal(f"It is supported only for a fixed size of at most {most}.")


@lowers("DFT", known=[1, 2])
def _transform(
    x: Any,
    length: Any = None,
    along: Any = None,
    *,
    axis: int = -2,
    inverse: int = 0,
    onesided: int = 0,
) -> Any:
    """The last axis has the real part and perhaps the imaginary one."""
    axis = axis if along is None else along
    signal, gives_reals = wide(x).movedim(axis, -2), inverse and onesided
    given = signal.shape[-2]
    length = length or (2 * (given - 1) if gives_reals else given)
    _require_at_most(length, _LONGEST_TRANSFORM)
    half = length // 2 + 1
    terms = torch.arange(min(given, half if gives_reals else length))[:, None]
    turns = terms * torch.arange(half if onesided and not inverse else length) % length
    angles = turns.double() * ((2 if inverse else -2) * math.pi / length)
    # The other half of a real signal's spectrum is the conjugate of this one.
    weights = torch.where(2 * terms % length == 0, 1, 2) if gives_reals else torch.ones([])
    cos, sin = (
        (f(angles) * weights / (length if inverse else 1)).to(signal.dtype)
        for f in (torch.cos, torch.sin)
    )
    real, *imaginary = signal[..., : terms.shape[0], :].unbind(-1)
    parts = [real @ cos, real @ sin]
    for part in imaginary:
        parts = [parts[0] - part @ sin, parts[1] + part @ cos]
    return torch.stack(parts[:1] if gives_reals else parts, -1).movedim(-2, axis).to(x.dtype)


@lowers("STFT", known=[1, 3])
def _transform_frames(
    x: Any, step: int, window: Any = None, length: Any = None, *, onesided: int = 1
) -> Any:
    length = length or (x.shape[1] if window is None else window.shape[0])
    starts = torch.arange((x.shape[1] - length) // step + 1) * step
    frames = take_along(x, 1, starts[:, None] + torch.arange(length))
    return _transform(frames if window is None else frames * window[:, None], onesided=onesided)


@lowers("Det")
def _determinant(x: Any) -> Any:
    """Gaussian elimination, with the largest pivot of each column."""
    _require_at_most(x.shape[-1], _LARGEST_MATRIX)
    rest, product = wide(x), wide(x).new_ones(x.shape[:-2])
    for size in range(x.shape[-1], 1, -1):
        chosen = rest[..., :1].abs().argmax(-2, keepdim=True)
        top = rest.gather(-2, chosen.expand([*chosen.shape[:-1], size]))
        below = torch.where(
            torch.arange(1, size)[:, None] == chosen, rest[..., :1, :], rest[..., 1:, :]
        )
        pivot = top[..., :1]
        product = product * torch.where(chosen == 0, pivot, -pivot)[..., 0, 0]
        rest = below[..., 1:] - below[..., :1] / pivot.where(pivot != 0, 1) * top[..., 1:]
    return (product * rest[..., 0, 0]).to(x.dtype)
