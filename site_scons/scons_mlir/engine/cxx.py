"""Compiling and linking C++ with the pinned clang, to the same bytes in any folder."""

import keyword
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scons_mlir.engine.precompiled import compile_after_header, is_included_first
from scons_mlir.job import Job
from scons_mlir.stage import Stage
from scons_mlir.system.declarations import DeclarationError
from scons_mlir.system.shipped import PACKAGE

RUNTIME = PACKAGE / "runtime"
_TRIPLE = "x86_64-conda-linux-gnu"
#: For code without a hot loop, which then compiles a quarter faster.
COLD = ("-O1", "-mllvm=-inline-threshold=25")
_HARMLESS = r"-I.+|-W[\w=+-]+|-DNDEBUG|-O[123]|-mllvm=-inline-threshold=\d+"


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
    #: Compiles all the sources as one, to an object of this name. They then share the work on
    #: headers and templates, and also their private names.
    unit: str = ""
    #: The sources may start from the precompiled scons_mlir.h, though they do not include it.
    precompiled: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(source, Path) for source in self.sources):
            raise DeclarationError("a Native's sources are Paths, such as HERE / 'device.cpp'")


@dataclass(frozen=True)
class Compile:
    """All the job's sources, as one."""

    flags: Sequence[str] = ()
    #: See `Native.precompiled`.
    precompiled: bool = False
    #: Only for the signature: a source's name decides its language, and is written into the object.
    name: str = ""

    def __call__(self, job: Job) -> None:
        is_c = job.source.suffix == ".c"
        common = [*platform_flags(job), "-O2", "-fPIC", "-ffunction-sections", "-fdata-sections"]
        common += [] if is_c else ["-std=c++20"]
        common.append(f"-I{RUNTIME / 'include'}")
        ours = f"-ffile-prefix-map={PACKAGE}=scons_mlir"
        flags = [*common, f"-ffile-prefix-map={Path.cwd()}=.", ours]
        flags += (flag for name in job.toolchains for flag in _header_flags(job, name))
        *earlier, last = (source.absolute() for source in job.sources)
        flags += [*self.flags, *(f"--include={source}" for source in earlier)]
        flags += ["-c", str(last), "-o", str(job.output)]
        # Any other flag could change what the headers mean.
        is_plain = not is_c and all(re.fullmatch(_HARMLESS, flag) for flag in self.flags)
        if is_plain and (self.precompiled or is_included_first(job.source)):
            compile_after_header(job, [*common, ours, *_header_flags(job, "new")], flags)
        else:
            job.run("clang" if is_c else "clang++", *flags)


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


def _header_flags(job: Job, toolchain: str) -> list[str]:
    prefix = job.toolchains[toolchain].install()
    headers = "targets/x86_64-linux/include" if toolchain == "cuda" else "include"
    return [f"-isystem{prefix / headers}", f"-ffile-prefix-map={prefix}={toolchain}"]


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
