"""An SCons tool that turns ML models into native executables through MLIR."""

from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.job import Job
from scons_mlir.stage import Pipeline, Stage, Transform
from scons_mlir.system.collector import collect_seldom
from scons_mlir.system.machine import require_supported_machine

__all__ = ["Job", "Pipeline", "Stage", "Transform", "UserError", "exists", "generate"]


def generate(env: Any) -> None:
    """Adds the Mlir* methods to an SCons environment: `Environment(tools=[generate])`."""
    try:
        require_supported_machine()  # before any import that only Linux has
    except UserError as error:
        raise SystemExit(f"error: {error}") from None
    collect_seldom()
    from scons_mlir.graph import add_methods

    add_methods(env)


def exists(env: Any) -> bool:
    return True
