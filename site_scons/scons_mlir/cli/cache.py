"""Inspect, shrink or empty the local cache."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.engine.cache.folder import FolderCache, Stored
from scons_mlir.engine.cache.size import LIMIT, format_size, parse_size, size_limit
from scons_mlir.errors import UserError
from scons_mlir.system.home import home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    info = actions.add_parser("info", help="show the cache's folder, size and limit")
    info.set_defaults(perform=_info)

    prune = actions.add_parser("prune", help="remove the entries that were used longest ago")
    prune.add_argument("--size", help=f"how much may stay, such as 500M (default: ${LIMIT})")
    prune.set_defaults(perform=_prune)

    clear = actions.add_parser("clear", help="remove every entry, and nothing else")
    clear.set_defaults(perform=_prune, size="0")

    for action in (info, prune, clear):
        action.add_argument("folder", nargs="?", help="one that builds name with cache=")


def run(options: argparse.Namespace) -> None:
    if "://" in (options.folder or ""):
        raise UserError("a shared cache is managed on its server. Name a folder, or nothing.")
    folder = Path(options.folder).expanduser() if options.folder else home() / "cache"
    if options.folder and not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name the one that builds get as cache=.")
    try:
        options.perform(FolderCache(folder, size_limit()), options)
    except OSError as error:
        raise UserError(f"{error.filename or folder}: {error.strerror}") from None


def _info(cache: FolderCache, options: argparse.Namespace) -> None:
    print(f"folder  {cache.folder}")
    print(f"holds   {_amount(cache.entries())}")
    print(f"limit   {format_size(cache.limit)} ({LIMIT})")


def _prune(cache: FolderCache, options: argparse.Namespace) -> None:
    removed = cache.prune(parse_size(options.size, "--size") if options.size else cache.limit)
    print(f"removed {_amount(removed)}; kept {_amount(cache.entries())}")


def _amount(entries: Sequence[Stored]) -> str:
    noun = "entry" if len(entries) == 1 else "entries"
    return f"{len(entries)} {noun}, {format_size(sum(entry.size for entry in entries))}"
