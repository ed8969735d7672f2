"""What a project remembers between builds, in build/.state. Losing it costs only a rebuild."""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.system.files import replacing

FORMAT = 1


class Stamp(NamedTuple):
    """What made one target."""

    #: The cache key. None if an input changed while the stage ran.
    key: str | None
    #: The parts of the key, for saying which one has changed since.
    stage: dict[str, str]
    sources: list[str | None]
    files: dict[str, str]
    output: str | None
    #: The stamp is written first, so a killed build may have left the output before this one.
    replaces: str | None
    seconds: float
    cached: bool
    #: The files that the stage turned out to read.
    found: Sequence[str] = ()


class Listing(NamedTuple):
    """The files of one pipeline for one target. Paths start from the project's root."""

    #: By the stage's name.
    files: dict[str, str]
    #: The folder whose files take the place of those under build/.
    overrides: str
    target: str = ""
    #: The file that has the kernels and their schedules.
    scripts: str = ""
    #: The model's source, which tells it from others of its name.
    model: str = ""
    #: For a single step, which has a listing of its own: the file that takes its output's place.
    copy: str = ""


class History:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / "build" / ".state"

    def stamp(self, target: Path) -> Stamp | None:
        return _read_stamp(self._file(target, "stamp"))

    def stamp_of_aside(self, aside: Path) -> Stamp | None:
        """What made the output that was edited by hand and then set aside as this file."""
        return _read_stamp(self._file(aside, "aside"))

    def listing(self, folder: Path) -> Listing | None:
        return _read_listing(self._file(folder, "listing"))

    def listings(self) -> list[Listing]:
        return list(filter(None, map(_read_listing, sorted(self.folder.glob("*.listing")))))

    def remember(self, path: Path, record: Stamp | Listing) -> None:
        _write(self._file(path, type(record).__name__.lower()), record)

    def remember_aside(self, aside: Path, stamp: Stamp | None) -> None:
        self._file(aside, "aside").unlink(missing_ok=True)
        if stamp:
            _write(self._file(aside, "aside"), stamp)

    def forget(self, path: Path) -> None:
        for kind in ("stamp", "listing"):
            self._file(path, kind).unlink(missing_ok=True)

    def _file(self, path: Path, kind: str) -> Path:
        name = str(path).removeprefix(f"{self.root}/")  # the project may be moved
        digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()
        return self.folder / f"{digest[:32]}.{kind}"


def _write(file: Path, record: Stamp | Listing) -> None:
    with replacing(file) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **record._asdict()}))


def _read_stamp(file: Path) -> Stamp | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Stamp(**_read(file))
    return None


def _read_listing(file: Path) -> Listing | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Listing(**_read(file))
    return None


def _read(file: Path) -> dict[str, Any]:
    fields = dict(json.loads(file.read_bytes()))
    if fields.pop("format", None) != FORMAT:
        raise ValueError("another version wrote it")
    return fields
