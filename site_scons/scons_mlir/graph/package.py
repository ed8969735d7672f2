"""The `package` command."""

from typing import Any

from scons_mlir.graph.built import Built


def add_package(env: Any, built: Built) -> None:
    """Not there yet."""
