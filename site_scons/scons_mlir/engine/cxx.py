"""Compiling and linking C++ with the pinned clang, to the same bytes in any folder."""

import keyword
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scons_mlir.job import Job
from scons_mlir.stage import Stage
from scons_mlir.system.declarations import DeclarationError
from scons_mlir.system.shipped import PACKAGE

RUNTIME = PACKAGE / "runtime"
_TRIPLE = "x86_64-conda-linux-gnu"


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
    link_flags: Sequence[str] = ()
    #: Shared libraries to link and to put beside the executable, with the stage that writes each.
    copied: Mapping[str, Stage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(isinstance(source, Path) for source in self.sources):
            raise DeclarationError("a Native's sources are Paths, such as HERE / 'device.cpp'")


@dataclass(frozen=True)
class Compile:
    flags: Sequence[str] = ()

    def __call__(self, job: Job) -> None:
        is_c = job.source.suffix == ".c"
        flags = ["-O2", "-fPIC", "-ffunction-sections", "-fdata-sections"]
        flags += [] if is_c else ["-std=c++20"]
        flags += [f"-I{RUNTIME / 'include'}", f"-ffile-prefix-map={Path.cwd()}=."]
        flags += [f"-ffile-prefix-map={PACKAGE}=scons_mlir"]
        for name, toolchain in job.toolchains.items():
            prefix = toolchain.install()
            headers = "targets/x86_64-linux/include" if name == "cuda" else "include"
            flags += [f"-isystem{prefix / headers}", f"-ffile-prefix-map={prefix}={name}"]
        source = job.source.absolute()
        compiler = "clang" if is_c else "clang++"
        job.run(compiler, *platform_flags(job), *flags, *self.flags, "-c", source, "-o", job.output)


@dataclass(frozen=True)
class Link:
    """An object is linked only if something refers to it, from position `optional_from` on."""

    optional_from: int
    #: Files in the lib folder of one of the job's toolchains.
    libraries: Sequence[str] = ()
    flags: Sequence[str] = ()

    def __call__(self, job: Job) -> None:
        # A distribution's MLIR was built for a later C library than the one that we link with.
        has_mlir = any(name.startswith("libMLIR.so") for name in self.libraries)
        job.run(
            "clang++",
            *platform_flags(job),
            *("-fuse-ld=lld", "-static-libstdc++", "-static-libgcc", "-pthread"),
            *job.sources[: self.optional_from],
            "-Wl,--start-lib",
            *job.sources[self.optional_from :],
            "-Wl,--end-lib",
            *(_find_library(job, name) for name in self.libraries),
            *self.flags,
            *["-Wl,--allow-shlib-undefined"] * has_mlir,
            *("-ldl", "-Wl,--gc-sections", "-Wl,-rpath,$ORIGIN", "-o", job.output),
        )


@dataclass(frozen=True)
class CopyLibrary:
    name: str

    def __call__(self, job: Job) -> None:
        shutil.copyfile(job.toolchains["new"].install() / "lib" / self.name, job.output)


def _find_library(job: Job, name: str) -> Path:
    places = [toolchain.install() / "lib" / name for toolchain in job.toolchains.values()]
    return next(filter(Path.exists, places), places[0])


def platform_flags(job: Job) -> list[str]:
    """clang's default configuration would write the toolchain's path into what it links."""
    sysroot = job.toolchains["new"].install() / _TRIPLE / "sysroot"
    return ["--no-default-config", f"--target={_TRIPLE}", f"--sysroot={sysroot}"]


def identifier(text: str) -> str:
    """The nearest name that C and Python both take."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII)
    name = name if re.match(r"[A-Za-z]", name) else f"m{name}"
    return f"{name}_" if keyword.iskeyword(name) else name
