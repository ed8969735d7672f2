"""The little of Bazel's ActionResult message that a cache needs: one output file's digest.

The field numbers are those of build/bazel/remote/execution/v2/remote_execution.proto. Four fields
do not earn a protobuf compiler and its runtime.
"""

import io
import re
from typing import NamedTuple

_OUTPUT_FILES = 2  # of ActionResult
_PATH, _DIGEST = 1, 2  # of OutputFile
_HASH, _SIZE_BYTES = 1, 2  # of Digest

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


class Blob(NamedTuple):
    sha256: str
    size: int


def encode(blob: Blob) -> bytes:
    digest = _field(_HASH, blob.sha256.encode()) + _field(_SIZE_BYTES, blob.size)
    return _field(_OUTPUT_FILES, _field(_PATH, b"entry.zst") + _field(_DIGEST, digest))


def decode(message: bytes) -> Blob:
    """Raises ValueError for anything else. Fields that a server has added are passed over."""
    digest = _find(_find(message, _OUTPUT_FILES), _DIGEST)
    sha256, size = _find(digest, _HASH), _find(digest, _SIZE_BYTES)
    if isinstance(sha256, int) or isinstance(size, bytes):
        raise ValueError("not a Digest")
    if not re.fullmatch(rb"[0-9a-f]{64}", sha256):
        raise ValueError("not a SHA-256")
    return Blob(sha256.decode(), size)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    return _varint(number << 3 | _DELIMITED) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    rest = value >> 7
    return bytes([value & 0x7F | 0x80]) + _varint(rest) if rest else bytes([value])


def _find(message: int | bytes, wanted: int) -> int | bytes:
    if isinstance(message, int):
        raise ValueError("not a message")
    stream = io.BytesIO(message)
    while True:
        number, kind = divmod(_read_varint(stream), 8)
        value: int | bytes
        if kind == _VARINT:
            value = _read_varint(stream)
        elif kind == _DELIMITED:
            value = stream.read(min(_read_varint(stream), len(message)))
        elif kind in _FIXED_WIDTHS:
            value = stream.read(_FIXED_WIDTHS[kind])
        else:
            raise ValueError("not a message")
        if number == wanted:
            return value


def _read_varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("the message is cut short")
