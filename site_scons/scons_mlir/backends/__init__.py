"""Targets. A back end turns kernels into an object file and supplies the runtime's device."""

import importlib
import re
from collections.abc import Iterator
from types import ModuleType

from scons_mlir import frontends, passes
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError, suggestion
from scons_mlir.stage import Pipeline
from scons_mlir.system.declarations import DeclarationError

#: Their packages, by how their targets' names start. A build imports only those that it uses.
_BUILT_IN = {"cpu": "cpu", "sm_": "cuda", "kokkos": "kokkos", "spirv": "spirv", "vulkan": "vulkan"}
_registered: list[ModuleType] = []


def register(backend: ModuleType) -> None:
    """Adds a project's own back end: a module with `NAMES` and `target(name)`."""
    if not (hasattr(backend, "NAMES") and hasattr(backend, "target")):
        raise DeclarationError("register takes a module that has NAMES and target(name)")
    _registered.append(backend)


def known(name: str = "") -> Iterator[ModuleType]:
    """The back ends that may have a target of this name. Without one, all."""
    yield from _registered
    for start, package in _BUILT_IN.items():
        if not name or name.startswith(start):
            yield importlib.import_module(f"{__name__}.{package}")


def find_target(name: str) -> Target:
    spelled = re.sub(r"^sm-?(?=\d)", "sm_", name.strip().lower())
    for backend in known(spelled):
        if target := backend.target(spelled):
            if not isinstance(target, Target):
                raise UserError(f"{backend.__name__}.target must return a Target, or None")
            return target
    names = [name for backend in known() for name in backend.NAMES]
    own = "" if _registered else " A back end of your own must be registered before the models."
    raise UserError(f"unknown target '{name}'. {suggestion(name, names)}{own}")


def tuned(target: Target) -> Pipeline:
    last = {name: own[-1].name for name, own in target.inserted.items() if own}
    stages = []
    for common in (*frontends.STAGES, *passes.STAGES):
        stages.append(common.change(reads=[last.get(name, name) for name in common.reads]))
        stages += target.inserted.get(common.name, ())
    return Pipeline("tuned", [*stages, *target.kernel_stages])
