"""Building a C++ pass plugin against the MLIR that will load it."""

from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.graph.project import project
from scons_mlir.graph.signing.signature import digest_of
from scons_mlir.job import Job
from scons_mlir.stage import Stage

_TRIPLE = "x86_64-conda-linux-gnu"


def plugin_step(stage: Stage, source: Path) -> tuple[Stage, Path]:
    """The step that compiles one of a stage's plugins, and the library that it writes."""
    toolchains, headers = project().toolchains, f"{stage.toolchain}-headers"
    version = toolchains[str(stage.toolchain)].version
    if headers not in toolchains or toolchains[headers].version != version:
        raise UserError(
            f"stage '{stage.name}' has a plugin, which needs a toolchain '{headers}' with the "
            f"headers of MLIR {version}. Pin one like the 'new-headers' that scons-mlir ships with."
        )
    folder = digest_of([project().name_of(source), headers])[:8]  # two may have the same name
    library = project().build / "runtime/plugins" / folder / f"{source.stem}.so"
    return Stage("plugin", function=_compile, needs=[headers]), library


def _compile(job: Job) -> None:
    compiler, headers = (toolchain.install() for toolchain in job.toolchains.values())
    sysroot = compiler / _TRIPLE / "sysroot"
    folders = {Path.cwd(): ".", compiler: "new", headers: "headers"}
    job.run(
        "clang++",
        *("--no-default-config", f"--target={_TRIPLE}", f"--sysroot={sysroot}"),
        *("-std=c++17", "-O0", "-fPIC", f"-isystem{headers / 'include'}"),
        "-DNDEBUG",  # as MLIR itself was built
        *(f"-ffile-prefix-map={folder}={name}" for folder, name in folders.items()),
        *("-shared", "-fuse-ld=lld", "-nostdlib++"),  # mlir-opt has the C++ library, and MLIR
        *(job.source.absolute(), "-o", job.output),
    )
