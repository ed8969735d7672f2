"""The stages that get from PyTorch to linalg. The work is done by `exporter`, in another Python."""

import json
import os
import re
import signal
import struct
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from scons_mlir.errors import UserError, require_format
from scons_mlir.frontends.checkpoint import hub_environment, read_location
from scons_mlir.job import LONGEST_DIAGNOSTIC, Job
from scons_mlir.job.reads import Reads, Use
from scons_mlir.stage import Stage
from scons_mlir.system import processes

TOOLCHAIN = "torch"
EXPORTER = Path(__file__).with_name("exporter")
_FORMAT = 1
#: What reaching the model hub takes. Any other variable is shown only when the model asks for it.
_PASSED_ON = re.compile(
    r"HOME|USER|XDG_CACHE_HOME|TORCH_HOME|HF_\w+|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:\w+_proxy)"
)


@dataclass(frozen=True)
class Export:
    """Writes one safetensors file: the weights, the program and the example."""

    #: The model's file, from the project's root. Its place decides what it imports.
    place: str
    function: str
    arguments: Mapping[str, Any]
    #: The user's own interpreter.
    python: str | None
    #: The file that says where the checkpoint is, from the project's root.
    checkpoint: str | None
    #: What the model's f32 becomes.
    dtype: str | None = None

    def __call__(self, job: Job) -> None:
        arguments = dict(self.arguments)
        weights = read_location(Path(self.checkpoint)).folder if self.checkpoint else None
        if weights:
            arguments["checkpoint"] = str(weights)
        with tempfile.TemporaryDirectory() as scratch:
            request = {
                "source": str(job.source.absolute()),
                "root": str(Path.cwd()),
                "function": self.function,
                "arguments": arguments,
                "dtype": self.dtype,
                "handover": scratch,
                "output": str(job.output.absolute()),
            }
            _ask(job, "trace" if self.python else "export", request, scratch, self.python)
            if self.python:
                _ask(job, "finish", request, scratch)
        job.output.chmod(job.output.parent.stat().st_mode & 0o666)  # it is written as private
        # The checkpoint's identity covers its own files, but none in folders below it.
        job.reads.covered.append(lambda use, path: weights in (path, path.parent))


@dataclass(frozen=True)
class Unpack:
    """Takes the `program` or the `example` out of what `Export` wrote."""

    part: str

    def __call__(self, job: Job) -> None:
        with job.source.open("rb") as file:
            header = _read_header(file)
            require_format(job.source, _mark(header)["format"], _FORMAT)
            start, end = header[f"scons_mlir.{self.part}"]["data_offsets"]
            file.seek(start, os.SEEK_CUR)
            job.output.write_bytes(file.read(end - start))


def read_mark(export: Path) -> Any:
    """Its `format`, and the digest of the `program` that its weights belong to."""
    with export.open("rb") as file:
        return _mark(_read_header(file))


def _read_header(file: BinaryIO) -> Any:
    (length,) = struct.unpack("<Q", file.read(8))
    return json.loads(file.read(length))


def _mark(header: Any) -> Any:
    return json.loads(header["__metadata__"]["scons_mlir"])


def _lower_dialects(job: Job) -> None:
    request = {"source": str(job.source.absolute()), "output": str(job.output.absolute())}
    with tempfile.TemporaryDirectory() as scratch:
        _ask(job, "lower", request, scratch)


#: The first stage of an exported model, and that of a file in torch-mlir's dialects.
UNPACK_PROGRAM = Stage("export", function=Unpack("program"), toolchain=None)
TORCH_TO_LINALG = Stage(
    "torch-to-linalg", function=_lower_dialects, toolchain=TOOLCHAIN, files=[EXPORTER]
)


def _ask(
    job: Job, command: str, request: Mapping[str, Any], scratch: str, python: str | None = None
) -> None:
    """Runs one of the exporter's commands."""
    environment = dict(os.environ)
    if not python:
        chain = job.toolchains[TOOLCHAIN]
        python = str(chain.tool("python"))
        environment = {
            name if _PASSED_ON.fullmatch(name) else f"SCONS_MLIR_HIDDEN_{name}": value
            for name, value in environment.items()
        }
        environment |= chain.environment()
    environment |= hub_environment() | {"TMPDIR": scratch, "PYTHONHASHSEED": "0"}
    asked, answered = Path(scratch, f"{command}.json"), Path(scratch, f"{command}-answer.json")
    asked.write_text(json.dumps({"command": command, **request}))
    done = processes.run(
        [python, EXPORTER / "launch.py", asked, answered],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if not answered.exists():
        how = f"exited with status {done.returncode}"
        if done.returncode < 0:
            how = f"died: {signal.strsignal(-done.returncode)}"
        last = done.stdout.decode(errors="replace").splitlines()[-LONGEST_DIAGNOSTIC:]
        raise UserError("\n".join([f"{python} {how}", *last]))
    answer = json.loads(answered.read_bytes())
    if "error" in answer:
        message = re.sub(r"(?m)^( +).*/site-packages/", r"\1", answer["error"])
        raise UserError(message.replace(f"{Path.cwd()}/", ""))
    job.notes += answer["notes"]
    _note_reads(answer, job.reads)


def _note_reads(answer: Mapping[str, list[str]], reads: Reads) -> None:
    reads.variables.update(answer["variables"])
    for use, key in ((Use.LOOK, "files"), (Use.LIST, "listed")):
        reads.certain |= {(use, Path(name)) for name in answer[key]}
    searched, not_local = {*answer["searched"]}, tuple(f"{name}/" for name in answer["not_local"])
    reads.covered.append(lambda _, path: str(path) in searched or f"{path}/".startswith(not_local))
