"""An archive of a program that runs wherever it is unpacked, with the same bytes on any machine."""

import os
from dataclasses import dataclass

from scons_mlir.commands.package.contents import Contents
from scons_mlir.job import Job


@dataclass(frozen=True)
class WriteArchive:
    """The job's first source is the executable."""

    folder: str
    contents: Contents

    def __call__(self, job: Job) -> None:
        import tarfile

        # Not compressed: weights hardly shrink, and compressors differ between versions.
        with tarfile.TarFile(job.output, "w", encoding="utf-8", copybufsize=1 << 20) as archive:
            for name, path in self.contents.of(job):
                member = tarfile.TarInfo(f"{self.folder}/{name}")  # no owner, and time zero
                member.mode = 0o755 if path == job.source else 0o644
                with path.open("rb") as file:
                    member.size = os.fstat(file.fileno()).st_size
                    archive.addfile(member, file)
