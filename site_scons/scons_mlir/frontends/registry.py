"""The front ends. The first that claims a file reads it, and plain MLIR needs none."""

from scons_mlir.frontends import pytorch
from scons_mlir.frontends.kinds import Dialect, Exporter

EXPORTERS: list[Exporter] = [pytorch.MODULES]
DIALECTS: list[Dialect] = [pytorch.TORCH_DIALECT]
