"""Targets. A back end turns kernels into an object file and supplies the runtime's device."""

import re

from scons_mlir import frontends, program
from scons_mlir.backends import cpu, cuda, kokkos, spirv, vulkan
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError, suggestion
from scons_mlir.stage import Pipeline

_BACKENDS = [cpu, cuda, kokkos, spirv, vulkan]


def find_target(name: str) -> Target:
    spelled = re.sub(r"^sm-?(?=\d)", "sm_", name.strip().lower())
    for backend in _BACKENDS:
        if target := backend.target(spelled):
            assert isinstance(target, Target)
            return target
    known = [name for backend in _BACKENDS for name in backend.NAMES]
    raise UserError(f"unknown target '{name}'. {suggestion(name, known)}")


def tuned(target: Target) -> Pipeline:
    last = {name: own[-1].name for name, own in target.inserted.items() if own}
    stages = []
    for common in (*frontends.STAGES, *program.STAGES):
        stages.append(common.change(reads=[last.get(name, name) for name in common.reads]))
        stages += target.inserted.get(common.name, ())
    return Pipeline("tuned", [*stages, *target.kernel_stages])
