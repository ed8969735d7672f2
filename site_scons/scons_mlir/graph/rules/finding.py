"""The inputs that a stage is found to have by running it, and caching under those.

The cache keeps their names under the key of all else. The output is under a key that adds their
contents, so names that are out of date can only cause a miss. A name is a path from the project's
root, `folder/*` for the names in a folder, `$NAME` for a variable, or `$*` for all variables.
"""

import functools
import hashlib
import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from scons_mlir.engine.cache import Cache
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.sifting import inputs_of, is_newer, written_first
from scons_mlir.job import Job
from scons_mlir.job.reads import EVERY_VARIABLE, Use

VARIABLE = "$"
_LISTING = "*"
_NAMES_FOLLOW = "\0found"
#: Among all variables, these differ from one shell or terminal to the next.
_PASSING = re.compile(
    r"_|SHLVL|(OLD)?PWD|TMPDIR|WINDOWID|STY|(SSH|TMUX|TERM|XDG_SESSION|DBUS|SCONS_MLIR)(_\w+)?"
)
_LEFT_BY_TOOLS = re.compile(
    r"__pycache__|\.(sconsign.*|git|DS_Store|\w+_cache|.*\.sw.|.*-partial-.*)"
)
_EMPTY = hashlib.sha256().hexdigest()
_LONGEST_SCRIPT = 2**20  # bytes


def names_of(job: Job, declared: Collection[Path], signed: str, began_ns: int) -> list[str]:
    """`declared` are the files that the stage's signature has already, and `signed` is its text."""
    names = {f"{VARIABLE}{name}" for name in job.reads.variables - {"TMPDIR"}}
    if VARIABLE + EVERY_VARIABLE in names:
        names = {VARIABLE + EVERY_VARIABLE}
    inputs = [*inputs_of(job, declared, began_ns), *job.reads.certain]
    paths = [path / _LISTING if use == Use.LIST else path for use, path in inputs]
    if paths and _spells_out_root(signed, [*declared, *paths], job.reads.variables):
        names.update(map(str, paths))  # another checkout would then read these very files
    return sorted(names.union(*map(_spellings, paths)))


@functools.cache
def given_variables() -> dict[str, str]:
    """As they were before any stage ran. Libraries set some as they are imported."""
    return dict(os.environ)


def value_of(name: str) -> object:
    """What a name stands for now, unless it is a file."""
    if name == VARIABLE + EVERY_VARIABLE:
        return sorted(pair for pair in given_variables().items() if not _PASSING.fullmatch(pair[0]))
    if name.startswith(VARIABLE):
        return given_variables().get(name.removeprefix(VARIABLE))
    path = project().root / name
    if path.name != _LISTING:
        return path.is_dir() and project().name_of(path.resolve())
    names = (each.name for each in path.parent.glob("*") if each != project().build)
    return sorted(itertools.filterfalse(_LEFT_BY_TOOLS.fullmatch, names))


def digests_of(names: Iterable[str]) -> dict[Path, str | None]:
    return {path: _digest_of(path) for path in files_in(names)}


def files_in(names: Iterable[str]) -> list[Path]:
    paths = (project().root / name for name in names if not name.startswith(VARIABLE))
    return [path for path in paths if path.name != _LISTING]


def edited_since(
    began_ns: int, names: Sequence[str], job: Job, before: Mapping[Path, str | None]
) -> Path | None:
    """A file is as the stage saw it if the stage wrote it first, or wrote it as it was `before`."""
    paths = {*files_in(names)} - written_first(job.reads.uses, Use.WRITE, Use.APPEND)
    for path in sorted(path for path in paths if is_newer(path, began_ns)):
        harmless = before.get(path) if (Use.WRITE, path) in job.reads.uses else None
        if _digest_of(path) not in (None, harmless):
            return path
    return None


def recall(notes: list[str] | None) -> list[str]:
    """The names, if these are the notes of an entry that `remember` stored."""
    return notes[1:] if notes and notes[0] == _NAMES_FOLLOW else []


def remember(cache: Cache, key: str, names: Sequence[str], output: Path) -> None:
    """As the notes of an entry whose own file is empty."""
    empty = output.with_name(f"{output.name}.names")
    empty.touch()
    try:
        cache.store(key, empty, [_NAMES_FOLLOW, *names])
    finally:
        empty.unlink()


def _digest_of(path: Path) -> str | None:
    """SQLite keeps an empty log for as long as a database is open, which is the same as none."""
    digest = project().digests.of(path)
    return None if digest == _EMPTY and path.name.endswith("-wal") else digest


def _spells_out_root(signed: str, files: Iterable[Path], variables: Collection[str]) -> bool:
    root = str(project().root)
    read = os.environ if EVERY_VARIABLE in variables else variables
    if any(
        root in text
        for text in [signed, *(os.getenv(n, "") for n in read if not _PASSING.fullmatch(n))]
    ):
        return True
    files = (file for file in files if project().build not in file.parents and file.is_file())
    small = (file for file in files if file.stat().st_size < _LONGEST_SCRIPT)
    return any(os.fsencode(root) in file.read_bytes() for file in small)


def _spellings(path: Path) -> set[str]:
    """A file near the project is named both ways, as either may be how the stage reached it."""
    root, names = project().root, {project().name_of(path)}
    if not path.is_relative_to(root) and path.parts[:2] == root.parts[:2]:
        names.add(os.path.relpath(path, root))
    return {f"./{name}" if name.startswith(VARIABLE) else name for name in names}
