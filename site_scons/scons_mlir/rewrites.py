"""The rewrites of our reference pipelines, for the `passes` of your own stages."""

from scons_mlir.backends.reference.boundaries import convert_boundaries
from scons_mlir.backends.reference.gpu_first import allocate_on_device
from scons_mlir.backends.reference.host_register import register_buffers as host_register
from scons_mlir.backends.reference.launches import (
    expand_global_ids,
    fit_grid_limits,
    make_transfers_async,
)
from scons_mlir.frontends.mlir.migrate import to_19, to_21
from scons_mlir.passes.ownership import protect_arguments
from scons_mlir.stage import TextEdit

__all__ = [
    "allocate_on_device",
    "convert_boundaries",
    "expand_global_ids",
    "fit_grid_limits",
    "host_register",
    "make_transfers_async",
    "protect_arguments",
    "upgrade",
    "upgrade_to_19",
]

#: The hand-off from an earlier release, once TOSA is gone.
upgrade = TextEdit(to_21)
#: The same for a stage that MLIR 19 runs, which may also get TOSA as MLIR 18 wrote it.
upgrade_to_19 = TextEdit(to_19)
