"""Digests of files, remembered between builds.

SCons compares times in whole seconds and trusts old files, so it misses edits. Here a file is read
again whenever its size, inode, or either of its nanosecond times has moved.
"""

import contextlib
import json
import time
from pathlib import Path

from scons_mlir.system.files import replacing, sha256

#: A file this young could be written again within one tick of the file system's clock.
_SETTLED_NS = 2_000_000_000


def identity(path: Path) -> list[int] | None:
    """Moves when the file is written, even with the same bytes. None if there is no such file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


class Digests:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, tuple[list[int], str]] = {}
        self._changed = False
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(path.read_bytes()))

    def of(self, path: Path) -> str | None:
        """None if there is no such file."""
        return self.with_identity(path)[0]

    def with_identity(self, path: Path) -> tuple[str | None, list[int] | None]:
        before = identity(path)
        if not before:
            return None, None
        known = self._known.get(str(path))
        if known and known[0] == before:
            return known[1], before
        settled = time.time_ns() - before[-1] > _SETTLED_NS
        try:
            digest = sha256(path)
        except (FileNotFoundError, IsADirectoryError):
            return None, None
        if settled:
            self._known[str(path)] = before, digest
            self._changed = True
        return digest, before

    def save(self) -> None:
        if self._changed and self._path.parent.is_dir():
            with contextlib.suppress(OSError), replacing(self._path) as partial:
                partial.write_text(json.dumps(self._known))
