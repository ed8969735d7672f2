"""A model's Python module as a wheel, with the same bytes on any machine.

Its version is a digest of its contents, as pip skips a wheel whose version is installed already.
So its name is not known in advance, and the job's output only says which file it is.
"""

import base64
import hashlib
import io
import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from scons_mlir.commands.package.contents import Contents
from scons_mlir.job import Job
from scons_mlir.system.digests import identity

#: The libraries are loaded with ctypes, so they suit any Python, and they need glibc 2.28.
_TAG = "py3-none-manylinux_2_28_x86_64"
_WHEEL = f"Wheel-Version: 1.0\nGenerator: scons-mlir\nRoot-Is-Purelib: false\nTag: {_TAG}\n"
_METADATA = """\
Metadata-Version: 2.1
Name: {project}
Version: {version}
Summary: The model '{module}', compiled by scons-mlir
Requires-Python: >=3.10
Requires-Dist: numpy>=1.23
"""


@dataclass(frozen=True)
class WriteWheel:
    module: str
    contents: Contents

    def __call__(self, job: Job) -> None:
        # With the module's bare name, pip could replace a project that has it, such as pillow.
        project = "_".join(filter(None, f"scons_mlir_{self.module}".lower().split("_")))
        folder = job.target.parent
        with zipfile.ZipFile(job.output, "w") as wheel:
            record = ""
            for name, path in self.contents.of(job):
                with path.open("rb") as file:
                    record += _add(wheel, f"{self.module}/{name}", file)
            version = f"0+h{hashlib.sha256(record.encode()).hexdigest()[:12]}"
            info = f"{project}-{version}.dist-info"
            metadata = _METADATA.format(project=project, version=version, module=self.module)
            for name, text in (("METADATA", metadata), ("WHEEL", _WHEEL)):
                record += _add(wheel, f"{info}/{name}", io.BytesIO(text.encode()))
            _add(wheel, f"{info}/RECORD", io.BytesIO(f"{record}{info}/RECORD,,\n".encode()))
        path = job.output.replace(folder / f"{project}-{version}-{_TAG}.whl")
        for earlier in set(wheels_in(folder)) - {path}:
            earlier.unlink()
        job.output.write_text(json.dumps([path.name, identity(path)]))
        job.notes.append(f"to install the module '{self.module}': pip install {path}")


def wheels_in(folder: Path) -> list[Path]:
    return list(folder.glob(f"scons_mlir_*-0+*-{_TAG}.whl"))


def is_as_written(output: Path) -> bool:
    """Whether the wheel that an earlier job's output names is still there, untouched."""
    try:
        name, written = json.loads(output.read_bytes())
        return bool(identity(output.with_name(name)) == written)
    except (OSError, ValueError, TypeError):
        return False


def _add(wheel: zipfile.ZipFile, name: str, file: IO[bytes]) -> str:
    """Returns its line of RECORD. It is not compressed, for the same reasons as the archive."""
    member, digest = zipfile.ZipInfo(name), hashlib.sha256()  # its time is 1980
    member.external_attr = 0o100644 << 16
    member.file_size = file.seek(0, os.SEEK_END)  # so that a large one gets 64-bit sizes
    file.seek(0)
    with wheel.open(member, "w") as packed:
        while block := file.read(1 << 20):
            digest.update(block)
            packed.write(block)
    spelled = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    quoted = '"' + name.replace('"', '""') + '"' if {*',"\n'} & {*name} else name
    return f"{quoted},sha256={spelled},{member.file_size}\n"
