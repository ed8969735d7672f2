"""A shared cache behind the local one. Whatever its server does costs one warning at most."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from scons_mlir.engine.cache.address import parse_address
from scons_mlir.engine.cache.folder import FolderCache
from scons_mlir.errors import UserError

if TYPE_CHECKING:
    from scons_mlir.engine.cache.server import Server

PATIENCE = "SCONS_MLIR_CACHE_TIMEOUT"
#: One damaged entry should not cost a team its cache; several mean that the server is at fault.
_MOST_DAMAGED = 3


class SharedCache:
    def __init__(
        self, local: FolderCache, url: str, uploads: bool, warn: Callable[[str], None]
    ) -> None:
        self.local = local
        self._address = parse_address(url)
        self._patience = _patience()
        self._downloads, self._uploads = True, uploads
        self._damaged = 0
        self._warn: Callable[[str], None] | None = warn
        self._server: Server | None = None
        self._lock = threading.Lock()

    def restore(self, key: str, output: Path) -> list[str] | None:
        notes = self.local.restore(key, output)
        if notes is None and self._downloads:
            with self._asking(to_upload=False) as server:
                return self._download(server, key, output)
        elif notes is not None and self._uploads:
            with self._asking(to_upload=True) as server:
                self._offer(server, key)
        return notes

    def store(self, key: str, output: Path, notes: list[str]) -> None:
        if not self._uploads:
            return self.local.store(key, output, notes)
        from scons_mlir.engine.cache import bazel
        from scons_mlir.engine.cache.entry import pack

        with tempfile.TemporaryFile(dir=output.parent) as entry:
            pack(key, output, notes, entry)
            with self._asking(to_upload=True) as server:
                bazel.upload(server, key, entry)
            self._keep(key, entry)

    def _download(self, server: Server, key: str, output: Path) -> list[str] | None:
        from scons_mlir.engine.cache import bazel
        from scons_mlir.engine.cache.entry import unpack

        with tempfile.TemporaryFile(dir=output.parent) as entry:
            if not bazel.download(server, key, entry):
                return None
            entry.seek(0)
            notes = unpack(key, entry, output)
            with contextlib.suppress(OSError):  # the output is sound without a local copy
                self._keep(key, entry)
        return notes

    def _offer(self, server: Server, key: str) -> None:
        """Or a machine whose own cache is warm would never fill the server's."""
        from scons_mlir.engine.cache import bazel
        from scons_mlir.engine.cache.entry import DamagedEntry

        with contextlib.suppress(DamagedEntry):
            if bazel.holds(server, key):
                return
        with self.local.reading(key) as entry:
            bazel.upload(server, key, entry)

    def _keep(self, key: str, entry: IO[bytes]) -> None:
        entry.seek(0)
        with self.local.writing(key) as copy:
            shutil.copyfileobj(entry, copy)

    @contextlib.contextmanager
    def _asking(self, to_upload: bool) -> Iterator[Server]:
        from scons_mlir.engine.cache.entry import DamagedEntry
        from scons_mlir.engine.cache.server import Refused, Server, TooSlow, Unusable

        with self._lock:
            self._server = self._server or Server(self._address, self._patience)
        try:
            yield self._server
        except DamagedEntry:
            self._damaged += 1
            self._downloads &= self._damaged < _MOST_DAMAGED
            self._complain("sent a damaged entry; building that here (upload=yes replaces it)")
        except Unusable as error:
            self._uploads = False
            if to_upload and isinstance(error, Refused):
                self._complain(f"{error}; uploading nothing more")
                return
            self._downloads = False
            slow = f"is too slow ({PATIENCE} allows it {self._patience:g} s of delay)"
            self._complain(f"{slow if isinstance(error, TooSlow) else error}; building without it")
        except OSError:
            pass  # trouble on this machine, such as a full disk, which the stage itself will meet

    def _complain(self, problem: str) -> None:
        with self._lock:
            warn, self._warn = self._warn, None
        if warn:
            warn(f"the cache at {self._address.url} {problem}")


def _patience() -> float:
    text = os.environ.get(PATIENCE) or "3"
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise UserError(f"{PATIENCE} is '{text}'. Set it to a number of seconds, such as 10.")
