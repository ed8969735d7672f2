"""Report on this machine, the toolchains, the driver and GPU, and the cache."""

import argparse
import functools
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from scons_mlir.engine.cache.folder import FolderCache
from scons_mlir.engine.cache.size import format_size, size_limit
from scons_mlir.engine.pins import doubt_about
from scons_mlir.errors import UserError
from scons_mlir.system.home import home
from scons_mlir.system.machine import describe_machine
from scons_mlir.toolchain import Toolchains
from scons_mlir.toolchain.project import FOLDER, find_root, has_pins

#: A line of the report, or a problem.
_Finding = str | UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(options: argparse.Namespace) -> None:
    problems = 0
    for title, section in _sections():
        print(title)
        findings: list[_Finding] = []
        try:
            findings.extend(section())
        except (UserError, OSError) as error:
            findings.append(UserError(error))
        for finding in findings:
            problems += isinstance(finding, UserError)
            print(f"  {'problem: ' * isinstance(finding, UserError)}{finding}", flush=True)
    if problems:
        raise UserError(f"found {problems} problem{'s' * (problems > 1)}; see above")


def _machine() -> Iterator[_Finding]:
    from importlib.metadata import version

    yield f"{describe_machine()}, {len(os.sched_getaffinity(0))} cores"
    yield f"Python {platform.python_version()}, SCons {version('scons')}"
    yield f"scons-mlir {version('scons-mlir')} in {Path(__file__).parents[1]}"


def _toolchains() -> Iterator[_Finding]:
    root = find_root(Path.cwd())
    yield f"pinned in {root / FOLDER}" if has_pins(root) else "pinned as scons-mlir ships them"
    toolchains = Toolchains.for_project(root)
    for name in toolchains:
        try:
            toolchain = toolchains[name]
            place = toolchain.prefix if toolchain.installed else "not installed until it is used"
            yield f"{name:<18} {toolchain.description:<20} {place}"
            if name == "new" and (warning := doubt_about(toolchain)):
                yield f"warning: {warning}"
        except UserError as error:
            yield error


def _cache() -> Iterator[_Finding]:
    cache = FolderCache(home() / "cache", size_limit())
    entries = cache.entries()
    held = format_size(sum(entry.size for entry in entries))
    yield f"{cache.folder}: {len(entries)} entries, {held} of at most {format_size(cache.limit)}"
    nearest = next(folder for folder in (cache.folder, *cache.folder.parents) if folder.exists())
    yield f"{format_size(shutil.disk_usage(nearest).free)} free on its disk"
    elsewhere = "Set SCONS_MLIR_HOME to another folder."
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        yield UserError(f"nothing can be written under {nearest}. {elsewhere}")
    elif os.statvfs(nearest).f_flag & os.ST_NOEXEC:
        yield UserError(f"{nearest} is mounted noexec, so no toolchain can run. {elsewhere}")


def _device(find: Callable[[Toolchains], Iterator[_Finding]]) -> Iterator[_Finding]:
    yield from find(Toolchains.for_project(find_root(Path.cwd())))


def _sections() -> Iterator[tuple[str, Callable[[], Iterator[_Finding]]]]:
    from scons_mlir import backends

    yield from {"Machine": _machine, "Toolchains": _toolchains}.items()
    for backend in backends.known():
        for title, find in getattr(backend, "DOCTOR", {}).items():
            yield title, functools.partial(_device, find)
    yield "Cache", _cache
