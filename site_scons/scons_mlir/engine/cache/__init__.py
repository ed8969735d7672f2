"""Outputs of stages, kept by what made them.

Every build makes a cache, so zstd and the HTTP client load only when an entry is touched.
"""

from pathlib import Path
from typing import Protocol

from scons_mlir.engine.cache.folder import FolderCache

__all__ = ["Cache", "FolderCache"]


class Cache(Protocol):
    """Safe to call from several threads and processes. A key is 64 hexadecimal digits."""

    @property
    def local(self) -> FolderCache:
        """For entries that are too small and too many to ask a server for."""

    def restore(self, key: str, output: Path) -> list[str] | None:
        """Writes the output and returns the stage's notes, or None without a sound entry."""

    def store(self, key: str, output: Path, notes: list[str]) -> None: ...
