"""An entry: one zstd frame that holds a line of JSON, then the output.

The line has the key and the output's SHA-256, and the frame's checksum covers the line.
"""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path
from typing import IO

from scons_mlir.system.files import sha256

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
    header = {
        "key": key,
        "size": output.stat().st_size,
        "sha256": sha256(output),
        "executable": os.access(output, os.X_OK),
        "notes": notes,
    }
    options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
    with zstd.ZstdFile(entry, "w", options=options) as packed, output.open("rb") as file:
        packed.write(json.dumps(header).encode() + b"\n")
        shutil.copyfileobj(file, packed, _CHUNK)


def unpack(key: str, entry: IO[bytes], output: Path) -> list[str]:
    """Returns the notes. After any failure, there is no output."""
    try:
        return _unpack(key, entry, output)
    except OSError:
        output.unlink(missing_ok=True)
        raise
    except (zstd.ZstdError, EOFError, ValueError, LookupError, TypeError, RecursionError):
        output.unlink(missing_ok=True)
        raise DamagedEntry from None


def _unpack(key: str, entry: IO[bytes], output: Path) -> list[str]:
    with zstd.ZstdFile(entry) as packed:
        header = json.loads(packed.readline(_LONGEST_HEADER))
        if header["key"] != key:
            raise ValueError("it is another stage's entry")
        digest, left = hashlib.sha256(), header["size"]
        # Made as a tool would make it, so that the umask applies.
        output.unlink(missing_ok=True)
        output.touch(0o777 if header["executable"] else 0o666)
        with output.open("wb") as file:
            while left >= 0 and (chunk := packed.read(_CHUNK)):
                left -= len(chunk)
                digest.update(chunk)
                file.write(chunk)
    if left or digest.hexdigest() != header["sha256"]:
        raise ValueError("it is not the output that was stored")
    return [str(note) for note in header["notes"]]
