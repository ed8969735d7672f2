"""Gives a job tools that are loaded already, and loads those of later stages meanwhile."""

import contextlib
from typing import Any

from scons_mlir.engine.warm import PLAIN_TOOLS, WarmTools
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.project import project
from scons_mlir.job import Call
from scons_mlir.stage import Stage

_foreseen: set[Any] = set()


def warm_tools(stage: Stage, node: Any, cores: int, is_watched: bool) -> WarmTools | None:
    """No watch sees what such a tool reads."""
    tools = [*PLAIN_TOOLS, *["clang"] * (not is_watched)]
    warm = WarmTools.built_by(project().toolchains["new"], tools)
    is_last = stage.shared or variables.given("until")  # as it often is, after a comment
    if warm and cores > 1 and not is_last and node not in _foreseen:
        for later in _stages_after(node):
            _prepare(warm, later)
    return warm


def _stages_after(node: Any) -> list[Stage]:
    """Rules are declared after those that they read."""
    reached, stages = {node}, []
    for rule in project().rules.values():
        if reached.intersection(rule.sources):
            reached.add(rule.node)
            stages.append(rule.stage)
    _foreseen.update(reached)
    return stages


def _prepare(warm: WarmTools, stage: Stage) -> None:
    tool = "mlir-opt" if stage.passes else stage.tool
    with contextlib.suppress(UserError):  # that stage will say it
        chain = project().toolchains[stage.toolchain] if stage.toolchain else None
        if chain and chain.installed and tool in PLAIN_TOOLS:
            call = Call(chain.tool(str(tool)), [], chain.environment(), b"")
            warm.prepare(call, copies=1 + stage.per_kernel)
