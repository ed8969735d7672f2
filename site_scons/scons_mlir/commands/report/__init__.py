"""One HTML page about a build's stages and kernels. It needs no server and no network."""

from scons_mlir.commands.report.counts import CountedRun
from scons_mlir.commands.report.page import write_report
from scons_mlir.commands.report.steps import Step

__all__ = ["CountedRun", "Step", "write_report"]
