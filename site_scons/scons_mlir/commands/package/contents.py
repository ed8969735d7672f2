"""The files that an archive or a wheel takes from the build."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.frontends.checkpoint import LINK, files_to_ship, read_location
from scons_mlir.job import Job


@dataclass(frozen=True)
class Contents:
    """The job's sources are a file for each of `names`, then any checkpoint's location."""

    names: Sequence[str]
    #: Only for the signature: new weights change no source.
    weights_state: Sequence[object]

    def of(self, job: Job) -> list[tuple[str, Path]]:
        files = dict(zip(self.names, job.sources, strict=False))
        for location in job.sources[len(self.names) :]:
            weights = read_location(location).folder
            files |= {f"{LINK}/{name}": weights / name for name in files_to_ship(weights)}
        return sorted(files.items())
