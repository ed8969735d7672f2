"""Lowers the operators that compute on elements straight to linalg.

torch-mlir's own lowerings lose the sign of uint8, NaNs and precision. It is left with the operators
that only move elements, matrix products, convolutions and complex numbers.
"""

from . import bessel, creation, gamma, lookups, pointwise, polynomials, reductions  # noqa: F401
from .registry import LOWERINGS, ORIGIN
from .scalars import Scalar, is_supported
from .tensors import Tensor

__all__ = ["LOWERINGS", "ORIGIN", "Scalar", "Tensor", "is_supported"]
