"""Report on this machine, the toolchains, the driver and GPU, and the cache."""

import argparse
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from scons_mlir.cache.folder import FolderCache
from scons_mlir.cache.size import format_size, size_limit
from scons_mlir.errors import UserError
from scons_mlir.home import home
from scons_mlir.machine import describe_machine
from scons_mlir.pinned import doubt_about
from scons_mlir.releases import major
from scons_mlir.toolchain import Toolchains
from scons_mlir.toolchain.project import FOLDER, find_root, has_pins

#: A line of the report, or a problem.
_Finding = str | UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(options: argparse.Namespace) -> None:
    problems = 0
    for title, section in _SECTIONS.items():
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
            yield f"{name:<12} {toolchain.description:<20} {place}"
            if name == "new" and (warning := doubt_about(toolchain)):
                yield f"warning: {warning}"
        except UserError as error:
            yield error


def _gpu() -> Iterator[_Finding]:
    from scons_mlir.backends import cuda
    from scons_mlir.nvidia import FIRST_DRIVERS, Driver

    try:
        driver = Driver()
    except OSError as error:
        yield f"no NVIDIA driver ({error})"
        yield "NVIDIA targets still build, and `run` and `check` use the emulator"
        return
    yield "the NVIDIA driver supports CUDA {}.{}".format(*driver.cuda_version())
    cuda_tools = Toolchains.for_project(find_root(Path.cwd()))["cuda"]
    if (needed := major(cuda_tools.version)) and driver.cuda_version()[0] < needed:
        release = f", which is {FIRST_DRIVERS[needed]} or later" if needed in FIRST_DRIVERS else ""
        yield UserError(
            f"it is too old for what {cuda_tools.description} builds. That needs a driver for CUDA "
            f"{needed}.0{release}. Update the driver, or pin an earlier toolchain 'cuda'."
        )
    gpus = driver.gpus()
    if not gpus:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
        why = "" if hidden is None else f" (CUDA_VISIBLE_DEVICES is '{hidden}')"
        yield UserError(f"it finds no GPU{why}. To run NVIDIA targets here, add emulate=yes.")
    chips = [int(name[3:]) for name in cuda.NAMES if name[3:].isdigit()]
    for gpu in gpus:
        about = f"{gpu.name}, sm_{gpu.capability}"
        if fitting := [chip for chip in chips if chip <= gpu.capability]:
            yield f"{about}: build with target=sm_{max(fitting)}"
        else:
            yield UserError(f"{about} is older than sm_{min(chips)}. Use target=cpu.")


def _vulkan() -> Iterator[_Finding]:
    from scons_mlir.backends import vulkan
    from scons_mlir.backends.target import PinnedDriver

    target = vulkan.target("vulkan")
    if target and isinstance(target.emulator, PinnedDriver) and target.emulator.is_needed():
        yield f"no GPU or no loader, so `run` and `check` use {target.emulator.title}"
    else:
        yield "there is a GPU and a loader; a program chooses its device as it starts"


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


_SECTIONS = {
    "Machine": _machine,
    "Toolchains": _toolchains,
    "GPU": _gpu,
    "Vulkan": _vulkan,
    "Cache": _cache,
}
