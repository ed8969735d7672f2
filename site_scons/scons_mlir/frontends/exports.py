"""An export: one safetensors file with a model's weights, its program and perhaps an example."""

import json
import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from scons_mlir.errors import require_format
from scons_mlir.job import Job
from scons_mlir.stage import Stage

_FORMAT = 1


@dataclass(frozen=True)
class Unpack:
    """Takes the `program` or the `example` out of an export."""

    part: str

    def __call__(self, job: Job) -> None:
        with job.source.open("rb") as file:
            header = _read_header(file)
            require_format(job.source, _mark(header)["format"], _FORMAT)
            start, end = header[f"scons_mlir.{self.part}"]["data_offsets"]
            file.seek(start, os.SEEK_CUR)
            job.output.write_bytes(file.read(end - start))


#: The first stage of an exported model.
UNPACK_PROGRAM = Stage("export", function=Unpack("program"), toolchain=None)


def read_mark(export: Path) -> Any:
    """Its `format`, and the digest of the `program` that its weights belong to."""
    with export.open("rb") as file:
        return _mark(_read_header(file))


def _read_header(file: BinaryIO) -> Any:
    (length,) = struct.unpack("<Q", file.read(8))
    return json.loads(file.read(length))


def _mark(header: Any) -> Any:
    return json.loads(header["__metadata__"]["scons_mlir"])
