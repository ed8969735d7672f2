"""What made an executable, as a file beside it. It holds no path and no time."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scons_mlir.frontends.checkpoint import read_location
from scons_mlir.job import Job
from scons_mlir.system.files import sha256

FORMAT = 1


@dataclass(frozen=True)
class WriteRecord:
    """The job's sources are one file for each item of `files`, then any checkpoint's location."""

    heading: Mapping[str, Any]
    #: For each file, the list that it belongs to and what is known about it before the build.
    files: Sequence[tuple[str, Mapping[str, Any]]]

    def __call__(self, job: Job) -> None:
        record: dict[str, Any] = {"format": FORMAT, **self.heading, "checkpoint": None}
        for (section, known), path in zip(self.files, job.sources, strict=False):
            record.setdefault(section, []).append(
                {**known, "file": path.name, "sha256": sha256(path)}
            )
        for path in job.sources[len(self.files) :]:
            location = read_location(path)
            record["checkpoint"] = {"name": location.name, "revision": location.revision}
        job.output.write_text(json.dumps(record, indent=1) + "\n")
