"""Pin, install and run the project's toolchains."""

import argparse
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.system.files import sha256
from scons_mlir.toolchain import Toolchains
from scons_mlir.toolchain.inventory import differences, files_in, read_record
from scons_mlir.toolchain.local import Local
from scons_mlir.toolchain.lock import LOCK, RUN_LOCK, read_lock
from scons_mlir.toolchain.manifest import MANIFEST
from scons_mlir.toolchain.project import (
    DEFAULT_PINS,
    FOLDER,
    check_lock,
    find_root,
    has_pins,
    refuse_misplaced_manifest,
)
from scons_mlir.toolchain.stored import Stored

_DIFFERENCES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    lock = actions.add_parser("lock", help="bring the lock up to date with the manifest")
    either = lock.add_mutually_exclusive_group()
    either.add_argument(
        "--check", action="store_true", help="change nothing, and fail if it is not up to date"
    )
    either.add_argument(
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

    verify = actions.add_parser("verify", help="check that installed files are as they were")
    verify.add_argument("names", nargs="*", metavar="NAME", help="default: all that are installed")
    verify.add_argument("--repair", action="store_true", help="install damaged toolchains again")
    verify.set_defaults(perform=_verify)

    prune = actions.add_parser("prune", help="remove the toolchains that no known project uses")
    prune.add_argument("--dry-run", action="store_true", help="only show what would go")
    prune.set_defaults(perform=_prune)

    pack = actions.add_parser("pack", help="make an archive of a toolchain, for others to pin")
    pack.add_argument("name", metavar="NAME")
    pack.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: NAME-VERSION.tar.zst"
    )
    pack.set_defaults(perform=_pack)

    distccd = actions.add_parser(
        "distccd",
        help="compile for others' source builds, with the pinned compiler",
        usage="%(prog)s -- --allow ADDRESS[/MASK] [OPTION...]",
    )
    distccd.add_argument("options", nargs="+", metavar="OPTION", help="distccd's own")
    distccd.set_defaults(perform=_distccd)

    vendor = actions.add_parser("vendor", help="gather all that a machine without a network needs")
    vendor.add_argument("folder", type=Path, metavar="DIR")
    vendor.add_argument(
        "variables",
        nargs="*",
        metavar="NAME=VALUE",
        help="a build's, such as model= or checkpoint=",
    )
    vendor.add_argument("--only", metavar="NAME,...", help="these toolchains, instead of all")
    vendor.add_argument(
        "--checkpoint",
        action="append",
        default=[],
        metavar="NAME",
        help="one more from the hub, that a model's Python code loads by itself",
    )
    vendor.set_defaults(perform=_vendor)


def run(options: argparse.Namespace) -> None:
    try:
        options.perform(find_root(Path.cwd()), options)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot {options.action}: {error}") from None


def _lock(root: Path, options: argparse.Namespace) -> None:
    refuse_misplaced_manifest(root)
    if options.check and not (has_pins(root) and check_lock(root / FOLDER)):
        print("the lock is up to date")
        return
    import multiprocessing

    if not has_pins(root):
        raise UserError(
            f"there is no {root / FOLDER / MANIFEST}. To pin your own toolchains, write one with "
            f"only those that differ, or start from a copy of {DEFAULT_PINS.resolve()}."
        )
    # The solver's threads can crash Python as it shuts down. A forked child never shuts it down.
    child = multiprocessing.get_context("fork").Process(
        target=_update_lock, args=[root / FOLDER, options.upgrade, options.check], daemon=True
    )
    child.start()
    child.join()
    if (status := child.exitcode or 0) < 0:
        raise UserError(f"the solver was ended ({signal.strsignal(-status)}). Run `lock` again.")
    if status:
        sys.exit(status)


def _update_lock(folder: Path, upgrade: list[str], check: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    from scons_mlir.toolchain.solve import update_lock

    try:
        before = read_lock(folder / LOCK)
        moved = update_lock(folder, upgrade, write=not check)
        if check and moved:
            raise UserError(f"the pin of '{min(moved)}' is not what its channel has: {RUN_LOCK}")
        gone = [name for name in before if name not in read_lock(folder / LOCK)]
    except UserError as error:
        sys.exit(f"error: {error}")
    for name, pin in moved.items():
        size = sum(package.size for package in pin.packages)
        print(f"locked {name} at {pin.version}: {len(pin.packages)} packages, {size / 1e6:.0f} MB")
    for name in gone:
        print(f"removed {name} from the lock")
    if not moved and not gone:
        print("the lock is up to date")


def _list(root: Path, options: argparse.Namespace) -> None:
    toolchains = Toolchains.for_project(root)
    rows = []
    for name in toolchains:
        toolchain = toolchains[name]
        try:
            description = toolchain.description
        except UserError:  # a local folder that is not built yet
            description = toolchain.entry.title
        place = toolchain.prefix if toolchain.installed else "not installed"
        rows.append((name, description, f"{place}{'' if name in toolchains.own else ' (default)'}"))
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, description, where in rows:
        print(f"{name:<{first}}  {description:<{second}}  {where}")


def _install(root: Path, options: argparse.Namespace) -> None:
    toolchains = Toolchains.for_project(root)
    for toolchain in [toolchains[name] for name in options.names]:  # typos before downloads
        toolchain.install()


def _which(root: Path, options: argparse.Namespace) -> None:
    toolchain = Toolchains.for_project(root)[options.name]
    toolchain.install()
    path = toolchain.tool(options.tool) if options.tool else toolchain.prefix
    # A user's own `new` runs through links, and this is to say whose tool it is.
    print(path.readlink() if path.is_symlink() and path.readlink().is_absolute() else path)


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


def _distccd(root: Path, options: argparse.Namespace) -> None:
    from scons_mlir.toolchain.distcc import server_environment

    if not (distccd := shutil.which("distccd")):
        raise UserError("distccd is not installed. Install the package distcc.")
    environment = os.environ | server_environment(Toolchains.for_project(root)["cxx"].install())
    in_front = ["--daemon", "--no-detach", "--log-stderr"]
    os.execve(distccd, [distccd, *in_front, *options.options], environment)


def _verify(root: Path, options: argparse.Namespace) -> None:
    toolchains = Toolchains.for_project(root)
    names = options.names or [name for name in toolchains if toolchains[name].installed]
    named = [toolchains[name] for name in names]
    damaged = []
    for toolchain in dict.fromkeys(member for each in named for member in each.members):
        if not toolchain.installed and toolchain.name not in names:
            continue
        if not isinstance(toolchain, Stored):
            print(f"{toolchain.name}: a local folder, now with digest {toolchain.digest[:16]}")
        elif not _verify_stored(toolchain, options.repair):
            damaged.append(toolchain.name)
    if not names:
        print("no toolchain is installed")
    if damaged:
        raise UserError(f"run `scons-mlir toolchain verify --repair {' '.join(damaged)}`")


def _verify_stored(toolchain: Stored, repair: bool) -> bool:
    from scons_mlir.toolchain.store import record_again, reinstall

    found = ["it is not installed"]
    if toolchain.installed:
        if not read_record(toolchain.places):
            record_again(toolchain.places, toolchain.label, toolchain.assemble)
        found = differences(toolchain.places)
    print(f"{toolchain.name}: {'not as pinned' if found else 'sound'}")
    for line in found[:_DIFFERENCES_SHOWN]:
        print(f"  {line}")
    if len(found) > _DIFFERENCES_SHOWN:
        print(f"  ... and {len(found) - _DIFFERENCES_SHOWN} more")
    if found and repair:
        reinstall(toolchain.places, toolchain.label, toolchain.assemble)
        print(f"{toolchain.name}: repaired")
    return repair or not found


def _prune(root: Path, options: argparse.Namespace) -> None:
    from scons_mlir.toolchain.prune import prune

    Toolchains.for_project(root)  # with pins that cannot be read, this project's could go
    doing = "would remove" if options.dry_run else "removed"
    total = 0
    for places, size in prune(root, options.dry_run):
        print(f"{doing} {places.key} ({size / 1e6:.0f} MB)")
        total += size
    print(f"{doing} {total / 1e6:.0f} MB in all")


def _pack(root: Path, options: argparse.Namespace) -> None:
    from scons_mlir.toolchain.archive import check_suffix, pack

    toolchain = Toolchains.for_project(root)[options.name].members[0]
    top = f"{toolchain.name}-{toolchain.version}"
    archive = options.output or Path(f"{top}.tar.zst")
    check_suffix(archive)  # before hours of building
    prefix = toolchain.install()
    files = toolchain.files() if isinstance(toolchain, Local) else files_in(prefix)
    pack(prefix, files, top, archive)
    print(f"# Put {archive} where others can fetch it, and give its address or path.")
    print(f"[toolchain.{_toml_key(options.name)}]")
    place = archive.absolute()
    settings = {
        "title": toolchain.entry.title,
        "version": f"=={toolchain.version}",
        "archive": str(place.relative_to(root) if place.is_relative_to(root) else place),
        "sha256": sha256(archive),
    }
    settings |= {
        f"environment.{_toml_key(name)}": value
        for name, value in toolchain.entry.layout.environment.items()
    }
    for key, value in settings.items():
        print(f"{key} = {json.dumps(value, ensure_ascii=False)}")


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name)


def _vendor(root: Path, options: argparse.Namespace) -> None:
    from scons_mlir.cli.vendor import vendor

    vendor(root, options)
