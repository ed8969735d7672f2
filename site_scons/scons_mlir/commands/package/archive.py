"""An archive of a program that runs wherever it is unpacked, with the same bytes on any machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.frontends.checkpoint import LINK, files_to_ship, read_location
from scons_mlir.job import Job


@dataclass(frozen=True)
class WriteArchive:
    """The job's sources are the executable, what goes beside it, then any checkpoint's location."""

    folder: str
    has_checkpoint: bool
    #: Only for the signature: new weights change no source.
    weights_state: Sequence[object]

    def __call__(self, job: Job) -> None:
        import tarfile

        files = list(job.sources)
        members: dict[str, Path] = {}
        if self.has_checkpoint:
            weights = read_location(files.pop()).folder
            members = {f"{LINK}/{name}": weights / name for name in files_to_ship(weights)}
        members |= {file.name: file for file in files}
        # Not compressed: weights hardly shrink, and compressors differ between versions.
        with tarfile.TarFile(job.output, "w", encoding="utf-8", copybufsize=1 << 20) as archive:
            for name, path in sorted(members.items()):
                member = tarfile.TarInfo(f"{self.folder}/{name}")  # no owner, and time zero
                member.mode = 0o755 if path == job.source else 0o644
                with path.open("rb") as file:
                    member.size = os.fstat(file.fileno()).st_size
                    archive.addfile(member, file)
