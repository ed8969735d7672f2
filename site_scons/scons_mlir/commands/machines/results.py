"""The files in a folder that runtime/results.cpp may take for results of an earlier run.

A copy loses the marks by which it tells them from the user's files, so they are sifted here.
"""

import contextlib
import os
from pathlib import Path

_ATTRIBUTE = "user.scons_mlir.result"


def earlier_results(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("*.npy") if path.stem.isdecimal())
    files = [path for path in numbered if path.is_file() and not path.is_symlink()]
    unmarked = [path for path in files if not _stored_mark(path)]
    marked = [path for path in files if _stored_mark(path) == _mark_for(path)]
    return marked + (unmarked if folder / "0.npy" in unmarked else [])


def mark_as_result(path: Path) -> None:
    """As the program did on the other machine."""
    with contextlib.suppress(OSError):  # the file system may have no attributes
        if path.suffix == ".npy" and path.stem.isdecimal():
            os.setxattr(path, _ATTRIBUTE, _mark_for(path))


def _stored_mark(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return os.getxattr(path, _ATTRIBUTE)
    return b""


def _mark_for(path: Path) -> bytes:
    status = path.stat()
    seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
    return f"{path.name} {status.st_size} {seconds}.{nanoseconds}".encode()
