"""The inputs that a stage is found to have by running it, and caching under those.

The cache keeps their names under the key of all else. The output is under a key that adds their
contents, so names that are out of date can only cause a miss. A name is a path from the project's
root, `folder/*` for the names in a folder, `$NAME` for a variable, or `$*` for all variables.
"""

import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from scons_mlir.engine.cache import Cache
from scons_mlir.graph.project import project
from scons_mlir.graph.signing.signature import digest_of
from scons_mlir.job import Job
from scons_mlir.job.reads import EVERY_VARIABLE, Use
from scons_mlir.system import shipped
from scons_mlir.system.digests import identity
from scons_mlir.system.home import home

VARIABLE = "$"
_LISTING = "*"
#: These describe the machine, and every process reads them.
_MACHINE = ("/proc/", "/sys/", "/dev/", "/run/", "/etc/")
#: Here tools look for much that they do not use, so only what they open counts.
_SYSTEM = ("/usr/", "/lib/", "/lib32/", "/lib64/", "/bin/", "/sbin/")
#: These differ from one shell or terminal to the next, or say where scratch files go.
_PASSING = re.compile(
    r"_|SHLVL|(OLD)?PWD|TMPDIR|TE?MP|WINDOWID|STY|(SSH|TMUX|TERM|XDG_SESSION|DBUS|SCONS_MLIR)(_\w+)?"
)


def names_of(job: Job, declared: Collection[Path], began_ns: int) -> list[str]:
    """`declared` are the files that the stage's signature has already."""
    names = {f"{VARIABLE}{name}" for name in job.reads.variables if not _PASSING.fullmatch(name)}
    if VARIABLE + EVERY_VARIABLE in names:
        names = {VARIABLE + EVERY_VARIABLE}
    for use, path in (*_inputs(job, declared, began_ns), *job.reads.certain):
        names |= _spellings(path / _LISTING if use == Use.LIST else path)
    return sorted(names)


def value_of(name: str) -> object:
    """What a name stands for now, unless it is a file."""
    if name == VARIABLE + EVERY_VARIABLE:
        return sorted(pair for pair in os.environ.items() if not _PASSING.fullmatch(pair[0]))
    if name.startswith(VARIABLE):
        return os.environ.get(name.removeprefix(VARIABLE))
    path = project().root / name
    if path.name != _LISTING:
        return path.is_dir()
    left_by_tools = {path.with_name("__pycache__"), project().build}
    return sorted(each.name for each in {*path.parent.glob("[!.]*")} - left_by_tools)


def files_in(names: Iterable[str]) -> list[Path]:
    paths = (project().root / name for name in names if not name.startswith(VARIABLE))
    return [path for path in paths if path.name != _LISTING]


def edited_since(began_ns: int, names: Sequence[str]) -> Path | None:
    return next((p for p in files_in(names) if p.is_file() and _is_newer(p, began_ns)), None)


def recall(cache: Cache, key: str, scratch: Path) -> list[str]:
    names = cache.restore(_key_of_names(key), scratch)
    scratch.unlink(missing_ok=True)
    return names or []


def remember(cache: Cache, key: str, names: Sequence[str], output: Path) -> None:
    """As the notes of an entry whose own file is empty."""
    empty = output.with_name(f"{output.name}.names")
    empty.touch()
    try:
        cache.store(_key_of_names(key), empty, list(names))
    finally:
        empty.unlink()


def _key_of_names(key: str) -> str:
    return digest_of([key, "found"])


def _inputs(job: Job, declared: Collection[Path], began_ns: int) -> Iterator[tuple[Use, Path]]:
    root, build = project().root, project().build
    prefixes = [member.prefix for each in job.toolchains.values() for member in each.members]
    pinned = [home(), shipped.PACKAGE, *prefixes, *filter(None, [_shipped_elsewhere()])]
    skipped = tuple(f"{f}/" for f in {*pinned, *map(Path.resolve, pinned)})
    skipped = tuple(f for f in (*skipped, *_MACHINE) if not f"{root}/".startswith(f))
    system = tuple(folder for folder in _SYSTEM if not f"{root}/".startswith(folder))
    own = {*map(str, (*declared, root / job.output, root / job.target))}
    written = _written(job.reads.uses)
    for use, path in job.reads.uses:
        plain = os.path.normpath(path)
        if (
            use == Use.WRITE
            or f"{plain}/".startswith(skipped)
            or (use != Use.LIST and plain in own)
            or "__pycache__" in path.parts
            or plain.startswith(str(root / job.output))
            or path in written
            or any(is_covered(use, Path(plain)) for is_covered in job.reads.covered)
        ):
            continue
        kind = _kind_of(path)
        if plain.startswith(system) and (use, kind) != (Use.READ, stat.S_IFREG):
            continue
        if use == Use.MENTION:
            counts = kind == stat.S_IFREG and build not in path.parents
            counts = counts and not _is_newer(path, began_ns)  # or the stage wrote it
        elif kind == stat.S_IFDIR and use != Use.LIST:
            counts = not root.is_relative_to(plain) and not path.is_relative_to(build)
        else:
            counts = kind in (None, stat.S_IFREG, stat.S_IFDIR)
        if counts:
            yield use, path


def _shipped_elsewhere() -> Path | None:
    return None if shipped.MODELS.is_relative_to(project().root) else shipped.MODELS


def _written(uses: Iterable[tuple[Use, Path]]) -> set[Path]:
    """The files that the stage wrote before it read them."""
    first: dict[Path, Use] = {}
    for use, path in uses:
        if use in (Use.READ, Use.WRITE):
            first.setdefault(path, use)
    return {path for path, use in first.items() if use == Use.WRITE}


def _kind_of(path: Path) -> int | None:
    """None if it is missing, and 0 if it cannot be read."""
    try:
        return stat.S_IFMT(path.stat().st_mode) * os.access(path, os.R_OK)
    except (OSError, ValueError) as error:  # libraries try any text as a path
        return None if isinstance(error, FileNotFoundError) else 0


def _is_newer(path: Path, began_ns: int) -> bool:
    """A time in the future is from another machine's clock."""
    state = identity(path)
    return bool(state and began_ns < state[-1] < time.time_ns())


def _spellings(path: Path) -> set[str]:
    """A file near the project is named both ways, as either may be how the stage reached it."""
    root, names = project().root, {project().name_of(path)}
    if not path.is_relative_to(root) and path.parts[:2] == root.parts[:2]:
        names.add(os.path.relpath(path, root))
    return {f"./{name}" if name.startswith(VARIABLE) else name for name in names}
