"""ONNX's ops. torch-mlir converts most to PyTorch's, and these modules lower the others."""

from . import elements, indexing, matrices, quantization, reductions, resizing, windows  # noqa: F401
