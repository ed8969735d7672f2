"""Pin, install and run the project's toolchains."""

import argparse
import os
import signal
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchains
from scons_mlir.toolchain.manifest import MANIFEST
from scons_mlir.toolchain.project import DEFAULT_PINS, FOLDER, find_root, has_pins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    lock = actions.add_parser("lock", help="bring the lock up to date with the manifest")
    lock.add_argument(
        "--upgrade",
        action="append",
        default=[],
        metavar="NAME",
        help="move this toolchain to the newest packages that fit",
    )
    lock.set_defaults(perform=_lock)

    actions.add_parser("list", help="show the pinned toolchains").set_defaults(perform=_list)

    install = actions.add_parser("install", help="install toolchains ahead of their first use")
    install.add_argument("names", nargs="+", metavar="NAME")
    install.set_defaults(perform=_install)

    which = actions.add_parser("which", help="print the path of a toolchain or of one of its tools")
    which.add_argument("name", metavar="NAME")
    which.add_argument("tool", nargs="?", metavar="TOOL")
    which.set_defaults(perform=_which)

    run = actions.add_parser(
        "run", help="run a tool as a build does", usage="%(prog)s NAME[,NAME...] -- TOOL [ARG...]"
    )
    run.add_argument("names", metavar="NAME", help="the tool's toolchain, then others it needs")
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="TOOL")
    run.set_defaults(perform=_run)


def run(options: argparse.Namespace) -> None:
    options.perform(find_root(Path.cwd()), options)


def _lock(root: Path, options: argparse.Namespace) -> None:
    from scons_mlir.toolchain.solve import update_lock

    if not has_pins(root):
        raise UserError(
            f"there is no {root / FOLDER / MANIFEST}. "
            f"To pin your own toolchains, start from a copy of {DEFAULT_PINS.resolve()}."
        )
    moved = update_lock(root / FOLDER, options.upgrade)
    for name, pin in moved.items():
        size = sum(package.size for package in pin.packages)
        print(f"locked {name} at {pin.version}: {len(pin.packages)} packages, {size / 1e6:.0f} MB")
    if not moved:
        print("the lock is up to date")


def _list(root: Path, options: argparse.Namespace) -> None:
    toolchains = Toolchains.for_project(root)
    for name in toolchains:
        toolchain = toolchains[name]
        place = toolchain.install() if toolchain.installed else "not installed"
        print(f"{name:<10} {toolchain.description:<18} {place}")


def _install(root: Path, options: argparse.Namespace) -> None:
    toolchains = Toolchains.for_project(root)
    for toolchain in [toolchains[name] for name in options.names]:  # typos before downloads
        toolchain.install()


def _which(root: Path, options: argparse.Namespace) -> None:
    toolchain = Toolchains.for_project(root)[options.name]
    print(toolchain.tool(options.tool) if options.tool else toolchain.install())


def _run(root: Path, options: argparse.Namespace) -> None:
    if not options.command:
        raise UserError("name a tool: scons-mlir toolchain run NAME -- TOOL [ARG...]")
    toolchains = Toolchains.for_project(root)
    first, *others = (toolchains[name] for name in options.names.split(","))
    tool = first.tool(options.command[0])
    environment: dict[str, str] = {}
    for toolchain in (*others, first):
        environment |= toolchain.environment()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the tool would too
    try:
        os.execve(tool, [tool, *options.command[1:]], environment)
    except OSError as error:
        raise UserError(f"cannot run {tool}: {error.strerror}") from None
