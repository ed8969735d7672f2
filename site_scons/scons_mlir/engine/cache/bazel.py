"""Entries on a server that speaks Bazel's HTTP protocol.

The entry is a blob under cas/<its SHA-256>, and ac/<the key's name> is an ActionResult naming it.
"""

import hashlib
import io
from typing import IO

from scons_mlir.engine.cache import action_result
from scons_mlir.engine.cache.action_result import Blob
from scons_mlir.engine.cache.entry import DamagedEntry, FrameCheck
from scons_mlir.engine.cache.folder import FORMAT
from scons_mlir.engine.cache.server import Server

_LONGEST_RESULT = 1 << 16


def download(server: Server, key: str, entry: IO[bytes]) -> bool:
    """False if the server lacks it. Servers evict blobs, so a result without one is no fault."""
    if not (blob := _look_up(server, key)):
        return False
    digest, frame = hashlib.sha256(), FrameCheck()

    def receive(chunk: bytes) -> None:
        if entry.tell() + len(chunk) > blob.size:
            raise DamagedEntry
        frame.update(chunk)  # the size may be a lie too
        digest.update(chunk)
        entry.write(chunk)

    if not server.get(f"cas/{blob.sha256}", receive):
        return False
    if Blob(digest.hexdigest(), entry.tell()) != blob:
        raise DamagedEntry
    return True


def holds(server: Server, key: str) -> bool:
    blob = _look_up(server, key)
    return blob is not None and server.has(f"cas/{blob.sha256}", blob.size)


def upload(server: Server, key: str, entry: IO[bytes]) -> None:
    """The blob goes first, so that no reader finds a result without it."""
    entry.seek(0)
    digest = hashlib.sha256()
    while chunk := entry.read(1 << 20):
        digest.update(chunk)
    blob = Blob(digest.hexdigest(), entry.tell())
    server.put(f"cas/{blob.sha256}", entry)
    server.put(_result_path(key), io.BytesIO(action_result.encode(blob)))


def _look_up(server: Server, key: str) -> Blob | None:
    message = bytearray()

    def receive(chunk: bytes) -> None:
        message.extend(chunk)
        if len(message) > _LONGEST_RESULT:
            raise DamagedEntry

    if not server.get(_result_path(key), receive):
        return None
    try:
        return action_result.decode(bytes(message))
    except ValueError:
        raise DamagedEntry from None


def _result_path(key: str) -> str:
    return "ac/" + hashlib.sha256(f"scons-mlir {FORMAT} {key}".encode()).hexdigest()
