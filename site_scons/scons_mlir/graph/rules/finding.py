"""Caching a stage that learns only by running which files it reads.

The cache keeps their names under the key of all else. Its output is under a key that adds their
contents, so names that are out of date can only cause a miss.
"""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.engine.cache import Cache
from scons_mlir.graph.project import project
from scons_mlir.graph.signing.signature import digest_of
from scons_mlir.system.digests import identity


def names_of(found: Sequence[Path]) -> list[str]:
    """A file outside the project is named both ways, as either may be how the stage reached it."""
    relative = (os.path.relpath(path, project().root) for path in found)
    return sorted({*map(project().name_of, found), *relative})


def listing(folder: Path) -> str:
    """What a found `folder/*` stands for: the names in it, but for those that tools leave."""
    return digest_of(sorted({path.name for path in folder.glob("[!.]*")} - {"__pycache__"}))


def edited_since(began_ns: int, found: Sequence[Path]) -> Path | None:
    states = ((path, identity(path)) for path in found)
    return next((p for p, state in states if state and began_ns < state[-1] < time.time_ns()), None)


def recall(cache: Cache, key: str, scratch: Path) -> list[str]:
    names = cache.restore(_key_of_names(key), scratch)
    scratch.unlink(missing_ok=True)
    return names or []


def remember(cache: Cache, key: str, names: Sequence[str], output: Path) -> None:
    """As the notes of an entry whose own file is empty."""
    empty = output.with_name(f"{output.name}.names")
    empty.touch()
    try:
        cache.store(_key_of_names(key), empty, list(names))
    finally:
        empty.unlink()


def _key_of_names(key: str) -> str:
    return digest_of([key, "found"])
