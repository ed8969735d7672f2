"""What a toolchain's folder held when it was installed, to notice damage later."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scons_mlir.system.files import replacing, sha256
from scons_mlir.toolchain.places import Places

FORMAT = 1
_TOOL_OR_LIBRARY = re.compile(r"bin/[^/]+|lib/[^/]+\.so[^/]*")


def write_record(folder: Path, record: Path) -> None:
    files = {name: _fingerprint(folder / name) for name in files_in(folder)}
    tools = {name: _glance(folder / name) for name in files if _TOOL_OR_LIBRARY.fullmatch(name)}
    with replacing(record) as partial:
        partial.write_text(json.dumps({"format": FORMAT, "files": files, "tools": tools}))


def read_record(places: Places) -> dict[str, Any] | None:
    """None if there is none that can be used; it can be made again."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        record: dict[str, Any] = json.loads(places.record.read_bytes())
        if record["format"] == FORMAT:
            return record
    return None


def changed_tools(places: Places) -> list[str]:
    """A quick check, which reads only the tools and libraries whose size or time has moved."""
    record, prefix = read_record(places) or {"tools": {}}, places.prefix
    return [
        name
        for name, glance in record["tools"].items()
        if _glance(prefix / name) != glance and _fingerprint(prefix / name) != record["files"][name]
    ]


def differences(places: Places) -> list[str]:
    """Reads every file."""
    record, prefix = read_record(places) or {"files": {}}, places.prefix
    files, present = record["files"], set(files_in(prefix))
    found = dict.fromkeys(files.keys() - present, "missing")
    found |= dict.fromkeys(present - files.keys(), "added")
    found |= {n: "changed" for n in present & files.keys() if _fingerprint(prefix / n) != files[n]}
    return [f"{what}: {name}" for name, what in sorted(found.items())]


def files_in(prefix: Path) -> Iterator[str]:
    """Files and links, but no bytecode: Python writes that as it goes."""
    for folder, folders, files in os.walk(prefix):
        folders[:] = [name for name in folders if name != "__pycache__"]
        links = [name for name in folders if Path(folder, name).is_symlink()]
        within = f"{folder}/"[len(str(prefix)) + 1 :]
        yield from (within + name for name in (*files, *links))


def _fingerprint(path: Path) -> str | None:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return f"-> {path.readlink()}"
        return sha256(path) + ("*" if mode & stat.S_IXUSR else "") if stat.S_ISREG(mode) else None
    except OSError:
        return None


def _glance(path: Path) -> list[int] | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_mode]
