"""Digests of files, remembered between builds.

SCons compares times in whole seconds and trusts old files, so it misses edits. Here a file is read
again whenever its size, inode, or either of its nanosecond times has moved.
"""

import atexit
import contextlib
import json
import time
from pathlib import Path

import SCons.Action

from scons_mlir.files import replacing, sha256

#: A file this young could be written again within one tick of the file system's clock.
_SETTLED_NS = 2_000_000_000


class Digests:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, tuple[list[int], str]] = {}
        self._changed = False
        with contextlib.suppress(OSError, ValueError):
            self._known = json.loads(path.read_bytes())
        atexit.register(self._save)

    def of(self, path: Path) -> str | None:
        """None if there is no such file."""
        try:
            status = path.stat()
            identity = [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
            known = self._known.get(str(path))
            if known and known[0] == identity:
                return known[1]
            settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
            digest = sha256(path)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None
        if settled:
            self._known[str(path)] = identity, digest
            self._changed = True
        return digest

    def _save(self) -> None:
        if self._changed and SCons.Action.execute_actions and self._path.parent.is_dir():
            with contextlib.suppress(OSError), replacing(self._path) as partial:
                partial.write_text(json.dumps(self._known))
