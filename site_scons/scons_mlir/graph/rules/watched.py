"""Runs the stages that may read more than they declare, under watch."""

import functools
import os
import re
import sys
from typing import TYPE_CHECKING

from scons_mlir.engine.perform import perform
from scons_mlir.errors import UserError
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.signing import modules
from scons_mlir.graph.signing.signature import Signer
from scons_mlir.job import Job
from scons_mlir.job.reads import Reads, Use
from scons_mlir.stage import Stage

if TYPE_CHECKING:
    from scons_mlir.engine.watch.python import Watch

#: These read only their input, and the files that their options name.
_PLAIN_TOOLS = (None, "mlir-opt", "mlir-translate", "llc")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_ATTACH = re.compile(r"""["';]\s*attach\s""", re.IGNORECASE)
_WORD = re.compile(r"[^\s=,{}()@\"']+")
#: Of each stage so far that has run the user's Python code.
_watches: list[tuple["Watch", Signer]] = []


def may_read_more(stage: Stage, signer: Signer) -> bool:
    if signer.users_files or stage.plugins or stage.tool not in _PLAIN_TOOLS:
        return True
    steps = stage.passes or getattr(stage.function, "passes", ())
    passes = (step for step in steps if isinstance(step, str))
    options = [step.partition("=" if step.startswith("-") else "{")[2] for step in passes]
    options += (word for word in stage.arguments if isinstance(word, str))
    names = [*options, *(option.partition("=")[2] for option in options)]
    names += (name for option in options for name in (*_WORD.findall(option), *_quoted(option)))
    return any(map(os.path.exists, names))


def perform_watched(stage: Stage, job: Job, signer: Signer) -> None:
    from scons_mlir.engine.watch.python import Watch

    watch = Watch(job.reads, project().toolchains["new"], bool(signer.users_files))
    _watches.extend([(watch, signer)] if signer.users_files else [])
    with watch:
        perform(stage, job)
    job.reads.doubt = job.reads.doubt or _unseen(stage, job.reads, signer)
    if signer.users_files:
        _add_what_was_kept(stage, watch, signer)


def _unseen(stage: Stage, reads: Reads, signer: Signer) -> str | None:
    from scons_mlir.engine.watch.children import why_unwatched

    for program in [path for use, path in reads.uses.copy() if use == Use.START]:
        is_tool = program == stage.tool
        if not (is_tool and program in stage.files) and (why := why_unwatched(program)):
            advice = ". List all of that in files=, with the tool itself" if is_tool else ""
            return f"{why}, so what it reads cannot be seen{advice}"
    if "_sqlite3" in sys.builtin_module_names and _ATTACH.search(signer.users_text()):
        return "this Python has SQLite built in, so the databases that it attaches cannot be seen"
    return None


def _add_what_was_kept(stage: Stage, watch: "Watch", signer: Signer) -> None:
    """Code keeps what it read on import, or for a memo, and later stages read nothing."""
    from scons_mlir.engine.watch.extensions import read_on_loading, users_libraries

    libraries = users_libraries()  # nothing shows who calls them, or what they keep
    for library in libraries:
        watch.reads.note(Use.LOOK, library)
        _inherit(watch.reads, read_on_loading(library, project().toolchains["new"]))
    has_changed = functools.cache(lambda: _values_have_changed(stage, signer))
    for other, theirs in list(_watches):
        if other is not watch and (
            libraries
            or _shares_changed_module(signer, other, theirs)
            or (signer.scripts & theirs.scripts and has_changed())
        ):
            other.catch_up()
            _inherit(watch.reads, other.reads)


def _shares_changed_module(signer: Signer, other: "Watch", theirs: Signer) -> bool:
    shared = signer.users_files & (theirs.users_files | other.imported)
    # Signing finds no module whose folder a stage itself puts on the path.
    shared |= other.imported if signer.imports_by_name else other.imported - theirs.users_files
    return any(map(modules.may_have_changed, shared - signer.scripts))


def _values_have_changed(stage: Stage, signer: Signer) -> bool:
    """Since it was signed. A stage that runs beside it may have filled a memo in the SConscript."""
    now = Signer()
    try:
        now.sign(stage)
    except (UserError, RuntimeError):  # they now hold an open file, or are changing
        return True
    return now.description != signer.description


def _inherit(reads: Reads, other: Reads) -> None:
    inputs = {path_of(node) for rule in project().rules.values() for node in rule.sources}
    for use, path in other.uses.copy():
        if path not in inputs and project().build not in path.parents:
            reads.note(use, path)
    reads.variables |= other.variables.copy()
    reads.doubt = reads.doubt or other.doubt


def _quoted(text: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTED.findall(text)]
