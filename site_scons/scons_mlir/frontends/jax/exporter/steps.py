"""What the build can ask for. The steps leave their files in the folder `handover`."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from scons_mlir.frontends.pytorch.exporter.reads import Reads
from scons_mlir.frontends.pytorch.exporter.refusal import Refusal


def export(request: dict[str, Any], reads: Reads) -> None:
    """All in the pinned toolchain."""
    from scons_mlir.frontends.jax.exporter.tracing import trace_model

    trace_model(request, reads)
    read(request, reads)


def trace(request: dict[str, Any], reads: Reads) -> None:
    """The first half, in the user's own interpreter."""
    if not importlib.util.find_spec("jax"):
        raise Refusal(f"{sys.executable} has no JAX. Install it there, or leave out python=.")
    from scons_mlir.frontends.jax.exporter.tracing import trace_model

    trace_model(request, reads)
    reads.add_installed_packages()


def read(request: dict[str, Any], _: Reads) -> None:
    """The second half, in the pinned toolchain."""
    from scons_mlir.frontends.jax.exporter.weights import take_weights
    from scons_mlir.frontends.stablehlo.reader.files import parse
    from scons_mlir.frontends.stablehlo.reader.upstream import lower_in_part

    handover, source = Path(request["handover"]), Path(request["source"])
    module = parse((handover / "traced.mlirbc").read_bytes(), source)
    take_weights(module, handover)
    lower_in_part(module, source, handover / "read.mlir")
