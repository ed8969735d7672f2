"""Links a library that shows only its header's functions, the globals of the job's first source.

Each has its own runtime and C++ library inside, so any number of them can share a program, and a
C compiler can link them.
"""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.engine.cxx import Link, platform_flags
from scons_mlir.job import Job

#: What the C++ runtime needs beside the C library.
_CXX_LIBRARIES = ("libstdc++.a", "libgcc.a", "libgcc_eh.a")


@dataclass(frozen=True)
class LinkShared(Link):
    def __call__(self, job: Job) -> None:
        with _scratch(job) as folder:
            script = folder / "exports"
            script.write_text(f"{{ global: {'; '.join(_exports(job))}; local: *; }};")
            flags = [*self.flags, "-Xlinker", f"--version-script={script}"]
            Link.__call__(dataclasses.replace(self, flags=flags), job)


@dataclass(frozen=True)
class LinkStatic(Link):
    """An archive of one object. The shared ones among `libraries` are left to the program."""

    #: Patterns of further symbols to show.
    exports: Sequence[str] = ()

    def __call__(self, job: Job) -> None:
        lib = job.toolchains["new"].install() / "lib"
        archives = [str(lib / name) for name in self.libraries if name.endswith(".a")]
        for name in _CXX_LIBRARIES:
            found = job.run("clang++", *platform_flags(job), f"-print-file-name={name}")
            archives.append(found.decode().strip())
        with _scratch(job) as folder:
            whole = folder / "model.o"
            job.run(
                "ld.lld",
                "--relocatable",
                "--force-group-allocation",  # or the next link would merge two libraries' groups
                *job.sources[: self.optional_from],
                "--start-lib",
                *job.sources[self.optional_from :],
                "--end-lib",
                *archives,
                f"--output={whole}",
            )
            job.run(
                "llvm-objcopy",
                "--strip-debug",  # libstdc++ brings 25 MB of it
                "--wildcard",
                *(f"--keep-global-symbol={name}" for name in (*_exports(job), *self.exports)),
                "--rename-section=.init_array=.init_array.00100",  # before the program's globals
                whole,
            )
            job.run("llvm-ar", "rcsD", job.output, whole)


def _exports(job: Job) -> list[str]:
    options = ("--defined-only", "--extern-only", "--format=just-symbols")
    return job.run("llvm-nm", *options, job.source).decode().split()


@contextlib.contextmanager
def _scratch(job: Job) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=job.output.parent, prefix=job.output.name) as folder:
        yield Path(folder)
