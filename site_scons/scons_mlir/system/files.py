"""Files that appear whole or not at all, and their digests."""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

_PARTIAL = re.compile(r"\.\d+-\d+-partial-")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` if nothing is raised."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}-partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> set[str]:
    """Removes what killed processes were writing. Nobody may be writing there now.

    Returns how those files' names began, as do those that the same writers left elsewhere.
    """
    writers = set()
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(folder)):
            if writer := _PARTIAL.match(entry.name):
                Path(entry).unlink()
                writers.add(writer[0])
    return writers


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
