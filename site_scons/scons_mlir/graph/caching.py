"""The cache that the command line asks for."""

import re
import sys

from scons_mlir.engine.cache import Cache, FolderCache
from scons_mlir.engine.cache.size import size_limit
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.console import say
from scons_mlir.system.home import home


def chosen_cache() -> Cache | None:
    chosen = variables.given("cache") or ""
    uploads = variables.choice("upload", ["no", "yes"]) == "yes"
    if "://" in chosen:
        from scons_mlir.engine.cache.shared import SharedCache

        return SharedCache(FolderCache(home() / "cache", size_limit()), chosen, uploads, _warn)
    if re.match(r"(?![.~])[^/]*[:@]", chosen):  # not quoted, as it may hold a password
        raise UserError(
            "cache= looks like a server's address. Start it with http:// or https://, "
            "or with ./ for a folder of that name."
        )
    if uploads:
        raise UserError("upload=yes needs a shared cache. Name one with cache=URL.")
    if chosen.lower() == "off":
        return None
    folder = variables.as_path(chosen) if chosen else home() / "cache"
    if chosen and folder.is_file():
        raise UserError(f"cache={chosen} is a file. Give a folder, an HTTP URL, or off.")
    return FolderCache(folder, size_limit())


def _warn(message: str) -> None:
    say(f"warning: {message}", sys.stderr)
