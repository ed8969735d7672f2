"""An export: one safetensors file with a model's weights, its program and perhaps an example."""

import hashlib
import json
import math
import os
import shutil
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from scons_mlir.errors import require_format
from scons_mlir.job import Job
from scons_mlir.stage import Stage

_FORMAT = 1
_ALIGNMENT = 64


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


class Stored(NamedTuple):
    #: As safetensors spells it.
    dtype: str
    shape: Sequence[int]
    #: Its bytes.
    file: Path


def write_export(output: Path, program: Path, example: Path, weights: Mapping[str, Stored]) -> None:
    """For a framework whose own interpreter cannot finish the program."""
    parts = {"scons_mlir.program": program, "scons_mlir.example": example}
    tensors = {**weights, **{n: Stored("U8", [f.stat().st_size], f) for n, f in parts.items()}}
    mark = {"format": _FORMAT, "program": hashlib.sha256(program.read_bytes()).hexdigest()}
    header: dict[str, Any] = {"__metadata__": {"scons_mlir": json.dumps(mark)}}
    sizes, end = {name: each.file.stat().st_size for name, each in tensors.items()}, 0
    # The format allows no gaps, so tensors whose sizes would misalign others come last.
    order = sorted(tensors, key=lambda name: -math.gcd(sizes[name], _ALIGNMENT))
    for name in order:
        (dtype, shape, _), span = tensors[name], [end, end := end + sizes[name]]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    with output.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name in order:
            with tensors[name].file.open("rb") as data:
                shutil.copyfileobj(data, file)


def read_mark(export: Path) -> Any:
    """Its `format`, and the digest of the `program` that its weights belong to."""
    with export.open("rb") as file:
        return _mark(_read_header(file))


def _read_header(file: BinaryIO) -> Any:
    (length,) = struct.unpack("<Q", file.read(8))
    return json.loads(file.read(length))


def _mark(header: Any) -> Any:
    return json.loads(header["__metadata__"]["scons_mlir"])
