"""A cache in a folder, bounded in size. An entry's modification time is when it was last used."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from scons_mlir.system.files import replacing

#: Raise this when entries change their form. Versions then stay apart, here and on a server.
FORMAT = 1

_ENTRY = re.compile(r"(?P<partial>\.[\d-]+partial-)?[0-9a-f]{64}\.zst")
#: A half-written entry this old belongs to a build that was killed.
_ABANDONED_SECONDS = 3600
#: Evicting leaves some room, or a full cache would be listed at every store.
_FULLNESS_AFTER_EVICTION = 0.9
_Read = TypeVar("_Read")


class Stored(NamedTuple):
    last_used: float
    size: int
    path: Path


class FolderCache:
    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self.limit = limit
        self._root = folder / f"entries-{FORMAT}"

    @property
    def local(self) -> "FolderCache":
        return self

    def restore(self, key: str, output: Path) -> list[str] | None:
        from scons_mlir.engine.cache.entry import unpack

        return self._use(key, lambda entry: unpack(key, entry, output))

    def store(self, key: str, output: Path, notes: list[str]) -> None:
        from scons_mlir.engine.cache.entry import pack

        with self.writing(key) as entry:
            pack(key, output, notes, entry)

    def recall(self, key: str) -> tuple[bytes, list[str]] | None:
        """As `restore`, for a part of an output."""
        from scons_mlir.engine.cache.entry import unpack_bytes

        return self._use(key, lambda entry: unpack_bytes(key, entry))

    def _use(self, key: str, read: Callable[[IO[bytes]], _Read]) -> _Read | None:
        from scons_mlir.engine.cache.entry import DamagedEntry

        try:
            with self.reading(key) as entry:
                found = read(entry)
        except (OSError, DamagedEntry):
            return None
        with contextlib.suppress(OSError):  # the folder may be someone else's
            os.utime(self._path(key))
        return found

    def keep(self, key: str, content: bytes, notes: list[str]) -> None:
        """If this fails, so will storing the whole output, which warns."""
        from scons_mlir.engine.cache.entry import pack_bytes

        with contextlib.suppress(OSError), self.writing(key) as entry:
            pack_bytes(key, content, notes, entry)

    def reading(self, key: str) -> IO[bytes]:
        return self._path(key).open("rb")

    @contextlib.contextmanager
    def writing(self, key: str) -> Iterator[IO[bytes]]:
        with replacing(self._path(key)) as partial, partial.open("wb") as entry:
            yield entry
            size = entry.tell()
        if size > self.limit:  # it must not push everything else out first
            self._path(key).unlink(missing_ok=True)
        else:
            self._count(size)

    def entries(self) -> list[Stored]:
        """The least recently used comes first."""
        return sorted(file for file, is_partial in self._our_files() if not is_partial)

    def prune(self, size: int) -> list[Stored]:
        """Removes entries until at most `size` bytes are left, and returns them."""
        if not self._root.is_dir():
            return []
        with self._tally() as tally:
            return self._evict(tally, size)

    def _count(self, added: int) -> None:
        """The tally may be too high, as after an entry is replaced. Evicting puts it right."""
        with self._tally() as tally:
            text = os.pread(tally, 20, 0)
            if not text.isdigit():
                self._evict(tally, self.limit)
            elif int(text) + added > self.limit:
                self._evict(tally, int(self.limit * _FULLNESS_AFTER_EVICTION))
            else:
                _write_tally(tally, int(text) + added)

    def _evict(self, tally: int, size: int) -> list[Stored]:
        entries = []
        for file, is_partial in self._our_files():
            if not is_partial:
                entries.append(file)
            elif time.time() - file.last_used > _ABANDONED_SECONDS:
                file.path.unlink(missing_ok=True)
        total = sum(entry.size for entry in entries)
        removed = []
        for entry in sorted(entries):
            if size and total <= size:
                break
            entry.path.unlink(missing_ok=True)
            removed.append(entry)
            total -= entry.size
        _write_tally(tally, total)
        return removed

    @contextlib.contextmanager
    def _tally(self) -> Iterator[int]:
        """The file that holds the entries' total size, locked against other builds."""
        descriptor = os.open(self._root / "size", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield descriptor
        finally:
            os.close(descriptor)

    def _our_files(self) -> Iterator[tuple[Stored, bool]]:
        """Users choose the folder, so it may hold anything else too."""
        for path in self._root.glob("[0-9a-f][0-9a-f]/*"):
            if name := _ENTRY.fullmatch(path.name):
                with contextlib.suppress(FileNotFoundError):
                    status = path.stat()
                    yield Stored(status.st_mtime, status.st_size, path), bool(name["partial"])

    def _path(self, key: str) -> Path:
        return self._root / key[:2] / f"{key}.zst"


def _write_tally(tally: int, total: int) -> None:
    os.pwrite(tally, b"%020d" % total, 0)
