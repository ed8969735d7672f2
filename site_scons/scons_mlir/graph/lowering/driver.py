"""The file that tells a program where a pinned driver is installed."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scons_mlir.backends.target import PinnedDriver
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.job import Job
from scons_mlir.stage import Stage


@dataclass(frozen=True)
class _WriteFolder:
    #: Only for the signature, which has a toolchain's contents and not its place.
    folder: str

    def __call__(self, job: Job) -> None:
        (toolchain,) = job.toolchains.values()
        job.output.write_bytes(os.fsencode(toolchain.install()) + b"\n")


def locate_driver(env: Any, folder: Path, driver: PinnedDriver) -> Any:
    toolchain = project().toolchains[driver.toolchain]
    stage = Stage("driver", function=_WriteFolder(str(toolchain.prefix)), toolchain=toolchain.name)
    node = add_rule(env, stage, folder / toolchain.name, [], cached=False)
    if not toolchain.installed:  # it may have been pruned since the last build
        env.AlwaysBuild(node)
    return node
