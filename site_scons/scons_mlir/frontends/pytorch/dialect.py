"""Tells a file that only torch-mlir can read, without installing it."""

from pathlib import Path

from scons_mlir.frontends.dialects import mentions


def needs_torch_mlir(path: Path) -> bool:
    return mentions(path, (b"!torch.", b"tm_tensor."), (b"\0torch\0", b"\0tm_tensor\0"))
