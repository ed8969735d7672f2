"""Asks a program in another Python, which has a framework that the build's own has not."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import hub_environment, read_location
from scons_mlir.frontends.kinds import Request
from scons_mlir.job import LONGEST_DIAGNOSTIC, Job
from scons_mlir.job.reads import Reads, Use
from scons_mlir.system import processes

#: What reaching the model hub takes. Any other variable is shown only when the model asks for it.
_PASSED_ON = re.compile(
    r"HOME|USER|XDG_CACHE_HOME|TORCH_HOME|HF_\w+|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:\w+_proxy)"
)


def ask(
    job: Job,
    program: Path,
    command: str,
    request: Mapping[str, Any],
    scratch: str,
    python: str | None = None,
) -> None:
    """Runs one of that program's commands, by default in the stage's toolchain."""
    environment = dict(os.environ)
    if not python:
        chain = next(iter(job.toolchains.values()))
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
        [python, program, asked, answered],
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


def model_request(job: Job, asked: Request, scratch: str) -> dict[str, Any]:
    """What a program needs to call a model's function."""
    arguments = dict(asked.arguments)
    if asked.checkpoint:
        folder = read_location(Path(asked.checkpoint)).folder
        arguments["checkpoint"] = str(folder)
        # The checkpoint's identity covers its own files, but none in folders below it.
        job.reads.covered.append(lambda _, path: folder in (path, path.parent))
    return {
        "source": str(job.source.absolute()),
        "root": str(Path.cwd()),
        "function": asked.function,
        "arguments": arguments,
        "handover": scratch,
    }
