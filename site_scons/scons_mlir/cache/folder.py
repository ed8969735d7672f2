"""A cache in a folder. An entry is one line of JSON, with the output's digest, then the output."""

import json
import os
import shutil
from pathlib import Path

from scons_mlir.files import replacing, sha256


class FolderCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def restore(self, key: str, output: Path) -> list[str] | None:
        """Writes the output and returns the stage's notes, or None without a sound entry."""
        try:
            with self._entry(key).open("rb") as entry, output.open("wb") as file:
                header = json.loads(entry.readline())
                shutil.copyfileobj(entry, file)
            if (header["key"], header["sha256"]) == (key, sha256(output)):
                output.chmod(0o755 if header["executable"] else 0o644)
                return list(header["notes"])
        except (OSError, ValueError, KeyError, TypeError):
            pass
        output.unlink(missing_ok=True)
        return None

    def store(self, key: str, output: Path, notes: list[str]) -> None:
        header = {
            "key": key,
            "sha256": sha256(output),
            "executable": os.access(output, os.X_OK),
            "notes": notes,
        }
        with replacing(self._entry(key)) as partial, partial.open("wb") as entry:
            entry.write(json.dumps(header).encode() + b"\n")
            with output.open("rb") as file:
                shutil.copyfileobj(file, entry)

    def _entry(self, key: str) -> Path:
        return self.folder / key[:2] / key
