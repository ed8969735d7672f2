"""Runs the stages that may read more than they declare, under watch."""

import os
import re
from pathlib import Path

from scons_mlir.engine.perform import perform
from scons_mlir.graph.project import project
from scons_mlir.graph.signing.signature import Signer
from scons_mlir.job import Job
from scons_mlir.job.reads import Use
from scons_mlir.stage import Stage
from scons_mlir.system.shipped import is_library_file

#: These read only their input, and the files that their options name.
_PLAIN_TOOLS = (None, "mlir-opt", "mlir-translate", "llc")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_WORD = re.compile(r"[^\s=,{}()@\"']+")


def may_read_more(stage: Stage, signer: Signer) -> bool:
    if signer.users_files or stage.plugins or stage.tool not in _PLAIN_TOOLS:
        return True
    options = [step.partition("{")[2] for step in stage.passes if isinstance(step, str)]
    options += (word for word in stage.arguments if isinstance(word, str))
    names = [*options, *(option.partition("=")[2] for option in options)]
    names += (name for option in options for name in (*_WORD.findall(option), *_quoted(option)))
    return any(map(os.path.exists, names))


def perform_watched(stage: Stage, job: Job, signer: Signer) -> None:
    from scons_mlir.engine.watch.python import add_imports, watching

    undeclared = stage.tool if isinstance(stage.tool, Path) and not stage.files else None
    with watching(job.reads, project().toolchains["new"], undeclared):
        perform(stage, job)
    if not stage.tool:
        job.reads.covered.append(lambda _, path: is_library_file(str(path)))
    if signer.users_files:
        add_imports(job.reads)
    text = signer.users_text()
    if signer.packages or "ctypes" in text:
        for name in _quoted(text):
            job.reads.note(Use.MENTION, Path(name))
    else:
        job.reads.covered.append(lambda use, _: use == Use.MENTION)


def _quoted(text: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTED.findall(text)]
