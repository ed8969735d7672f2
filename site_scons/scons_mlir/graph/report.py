"""The `report` command."""

from typing import Any

from scons_mlir.graph.built import Built


def add_report(env: Any, built: Built) -> None:
    """Not there yet."""
