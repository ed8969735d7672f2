"""The front ends. The first that claims a file reads it, and plain MLIR needs none."""

from scons_mlir.frontends import jax, onnx, pytorch, stablehlo
from scons_mlir.frontends.kinds import Dialect, Exporter

EXPORTERS: list[Exporter] = [jax.FUNCTIONS, pytorch.MODULES, onnx.FILES]
DIALECTS: list[Dialect] = [pytorch.TORCH_DIALECT, stablehlo.STABLEHLO]
