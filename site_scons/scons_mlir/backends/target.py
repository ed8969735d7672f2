"""What a back end tells the build about one of its targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scons_mlir.stage import Stage


@dataclass(frozen=True)
class Native:
    """C++ that is compiled once for all models."""

    name: str
    sources: Sequence[Path]
    #: Toolchains whose headers it includes, beside `new`.
    needs: Sequence[str] = ()
    #: Files in the lib folder of one of those. Shared ones, of `new`, are copied beside what links
    #: them.
    libraries: Sequence[str] = ()
    flags: Sequence[str] = ()
    #: Files that it includes, other than the headers beside its sources and the runtime's.
    included: Sequence[Path] = ()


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

    @property
    def title(self) -> str:
        return self.toolchain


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
    by_products: Callable[[str], Mapping[str, Stage]] = lambda model: {}
