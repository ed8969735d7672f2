"""A clang command of the user's own, run by the pinned clang."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.engine.cxx import platform_flags
from scons_mlir.job import Job

_STOPS_EARLY = {"-c", "-S", "-E"}
#: The toolchain or our runtime has what these would give.
_SUPPLIED = re.compile(r"-l(mlir_(\w*runner_utils|float16_utils|cuda_runtime)|omp)")


@dataclass(frozen=True)
class Clang:
    tool: str
    arguments: Sequence[str]
    #: The sources' names decide their languages, so they are signed.
    names: Sequence[str]
    #: Shared libraries of the toolchain, which are copied beside the program.
    libraries: Sequence[str] = ()

    @property
    def links(self) -> bool:
        return _STOPS_EARLY.isdisjoint(self.arguments)

    @property
    def uses_openmp(self) -> bool:
        return self.names_library("omp") or any(w.startswith("-fopenmp") for w in self.arguments)

    def names_library(self, *names: str) -> bool:
        return any(f"-l{name}" in self.arguments for name in names)

    def __call__(self, job: Job) -> None:
        words = " ".join(self.arguments)
        language = re.findall(r"(?:^| )-x ?(\S+)", words)[:1]
        command: list[str | Path] = [*platform_flags(job), f"-ffile-prefix-map={Path.cwd()}=."]
        command += ["-Wno-override-module", "-Wno-unused-command-line-argument"]
        for source in job.sources:
            is_compiled = source.suffix in (".o", ".a", ".so")
            command += ["-x", *(["none"] if is_compiled or not language else language), source]
        prefix = job.toolchains["new"].install()
        command += ["-x", "none", *(prefix / "lib" / name for name in self.libraries)]
        command += (word for word in self.arguments if not _SUPPLIED.fullmatch(word))
        command += [f"-idirafter{prefix / 'include'}"]
        if self.links:
            command += ["-fuse-ld=lld", "-static-libgcc", "-static-libstdc++", "-pthread"]
            command += [f"-L{prefix / 'lib'}"] if self.uses_openmp else []
            command += ["-ldl", "-lm", "-Wl,-rpath,$ORIGIN"]
        job.run(self.tool, *command, "-o", job.output)
