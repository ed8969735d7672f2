"""An entry: one zstd frame that holds a line of JSON, then the output.

The line has the key and the output's SHA-256, and the frame's checksum covers the line.
"""

import contextlib
import hashlib
import io
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK = 1 << 20
_LONGEST_HEADER = 1 << 24


class DamagedEntry(Exception):
    pass


class FrameCheck:
    """Given an entry piece by piece, raises as soon as it cannot be one."""

    def __init__(self) -> None:
        self._frame = zstd.ZstdDecompressor()

    def update(self, piece: bytes) -> None:
        try:
            self._frame.decompress(piece, _CHUNK)
            while not (self._frame.needs_input or self._frame.eof):
                self._frame.decompress(b"", _CHUNK)
        except (zstd.ZstdError, EOFError):
            raise DamagedEntry from None


def pack(key: str, output: Path, notes: list[str], entry: IO[bytes]) -> None:
    with output.open("rb") as file:
        _pack(key, file, os.access(output, os.X_OK), notes, entry)


def pack_bytes(key: str, content: bytes, notes: list[str], entry: IO[bytes]) -> None:
    _pack(key, io.BytesIO(content), False, notes, entry)


def unpack(key: str, entry: IO[bytes], output: Path) -> list[str]:
    """Returns the notes. After any failure, there is no output."""

    def create(is_executable: bool) -> IO[bytes]:
        # Made as a tool would make it, so that the umask applies.
        output.unlink(missing_ok=True)
        output.touch(0o777 if is_executable else 0o666)
        return output.open("wb")

    try:
        return _unpack(key, entry, create)
    except (OSError, DamagedEntry):
        output.unlink(missing_ok=True)
        raise


def unpack_bytes(key: str, entry: IO[bytes]) -> tuple[bytes, list[str]]:
    content = io.BytesIO()
    notes = _unpack(key, entry, lambda _: contextlib.nullcontext(content))
    return content.getvalue(), notes


def _pack(
    key: str, file: io.BufferedIOBase, is_executable: bool, notes: list[str], entry: IO[bytes]
) -> None:
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    size = file.seek(0, os.SEEK_END)
    header = {"key": key, "size": size, "sha256": digest, "executable": is_executable}
    options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
    with zstd.ZstdFile(entry, "w", options=options) as packed:
        packed.write(json.dumps(header | {"notes": notes}).encode() + b"\n")
        file.seek(0)
        shutil.copyfileobj(file, packed, _CHUNK)


def _unpack(
    key: str, entry: IO[bytes], create: Callable[[bool], AbstractContextManager[IO[bytes]]]
) -> list[str]:
    try:
        with zstd.ZstdFile(entry) as packed:
            header = json.loads(packed.readline(_LONGEST_HEADER))
            if header["key"] != key:
                raise ValueError("it is another stage's entry")
            digest, left = hashlib.sha256(), header["size"]
            with create(header["executable"]) as file:
                while left >= 0 and (chunk := packed.read(_CHUNK)):
                    left -= len(chunk)
                    digest.update(chunk)
                    file.write(chunk)
        if left or digest.hexdigest() != header["sha256"]:
            raise ValueError("it is not the output that was stored")
        return [str(note) for note in header["notes"]]
    except (zstd.ZstdError, EOFError, ValueError, LookupError, TypeError, RecursionError):
        raise DamagedEntry from None
