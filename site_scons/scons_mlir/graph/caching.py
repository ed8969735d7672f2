"""The cache that the command line asks for."""

from scons_mlir.cache import FolderCache
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.home import home


def chosen_cache() -> FolderCache | None:
    chosen = variables.given("cache")
    if not chosen:
        return FolderCache(home() / "cache")
    if chosen.lower() == "off":
        return None
    if "://" in chosen:
        raise UserError("cache= takes a folder or off; a shared cache over HTTP is not supported")
    return FolderCache(variables.as_path(chosen))
