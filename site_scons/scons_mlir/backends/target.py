"""What a back end tells the build about one of its targets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scons_mlir.engine.cxx import Native as Native
from scons_mlir.job import Job
from scons_mlir.stage import Pipeline, Stage
from scons_mlir.system.declarations import checking_fields
from scons_mlir.toolchain import Toolchains


@dataclass(frozen=True)
class Emulator:
    """A stand-in for the device's driver library."""

    library: str
    parts: Sequence[Native]
    title: str = "the CUDA emulator"


@dataclass(frozen=True)
class PinnedDriver:
    """A stand-in that is a toolchain. The file emulator/<toolchain> tells the device its folder."""

    toolchain: str
    #: Whether this machine lacks the real device. Every build asks, so it must be quick.
    is_needed: Callable[[], bool]
    #: For a `runner=`, which has the real device if this loads and a pattern matches in /dev.
    library: str = ""
    device_files: Sequence[str] = ()

    @property
    def title(self) -> str:
        return self.toolchain


@dataclass
class KernelReport:
    """A row of the report."""

    name: str
    #: Its gpu.module, if it has one. Outlining gives the kernels of many modules one name.
    module: str | None = None
    #: Its name in the PTX.
    entry: str | None = None
    #: How many places in each function call or launch it.
    uses: Counter[str] = field(default_factory=Counter)
    schedule: str | None = None
    launch: str | None = None
    registers: int | None = None
    #: The bytes that ptxas stores to local memory for want of registers.
    spills: int | None = None
    #: More about its resources, such as shared memory.
    resources: str = ""
    #: Its code at several levels, by title.
    listings: dict[str, str] = field(default_factory=dict)


@checking_fields
@dataclass(frozen=True)
class Target:
    name: str
    #: From the output of 'kernels' to an object file.
    kernel_stages: Sequence[Stage]
    device: Native
    emulator: Emulator | PinnedDriver | None = None
    #: The device for a program that keeps its buffers on the host, as the reference pipelines do.
    host_device: Native | None = None
    #: Stages of its own, by the name of the common stage that they follow.
    inserted: Mapping[str, Sequence[Stage]] = field(default_factory=dict)
    #: Given the model's name: more files for the target's folder, and the stage that writes each.
    #: For a model with a checkpoint, its identity follows what that stage reads.
    by_products: Callable[[str], Mapping[str, Stage]] = lambda model: {}
    #: For a GPU: the reference pipelines' stages from parallel loops on.
    reference_stages: Callable[[], Sequence[Stage]] | None = None
    #: By a variable's name: given its value, they return the target as it then is.
    options: Mapping[str, Callable[[Target, str], Target]] = field(default_factory=dict)
    #: Changes any pipeline that is built for it, before the user does.
    edit: Callable[[Pipeline], Pipeline] = lambda pipeline: pipeline
    #: Raises UserError if the pinned toolchains cannot build this pipeline for it.
    check_toolchains: Callable[[Pipeline, Toolchains], None] = lambda pipeline, toolchains: None
    #: Adds listings and resources to the kernels of gpu.modules, given the stages' files.
    inspect: Callable[[Job, Sequence[KernelReport], Sequence[Path]], None] = lambda *given: None
