"""Which of the files that a stage has used are its inputs."""

import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from scons_mlir.graph.project import project
from scons_mlir.job import Job
from scons_mlir.job.reads import Use
from scons_mlir.system import shipped
from scons_mlir.system.digests import identity
from scons_mlir.system.home import home

#: These describe the machine. Compilers ask for its distribution, and downloads for certificates.
_MACHINE = re.compile(
    r"/(proc|sys|dev(?!/shm/)|etc/(ssl|pki))/|/(etc|usr/lib)/\w+[-_](release|version)$"
)
#: Here tools look for much that they do not use, so only what they open or start counts.
_SYSTEM = re.compile(r"/(usr(?!/local/)|lib|lib32|lib64|bin|sbin)/")


def inputs_of(job: Job, declared: Collection[Path], began_ns: int) -> Iterator[tuple[Use, Path]]:
    root, uses = project().root, job.reads.uses.copy()
    prefixes = [member.prefix for each in job.toolchains.values() for member in each.members]
    pinned = [home(), shipped.PACKAGE, *prefixes, *filter(None, [_shipped_elsewhere()])]
    skipped = _unless_around(root, (f"{f}/" for f in {*pinned, *map(Path.resolve, pinned)}))
    own = {*map(str, (*declared, *map(Path.resolve, declared), root / job.target))}
    scratch = _scratch(uses)
    for use, path in uses:
        plain = os.path.normpath(path)
        if (
            use in (Use.WRITE, Use.APPEND)
            or f"{plain}/".startswith(skipped)
            or (_MACHINE.match(plain) and not path.is_relative_to(root))
            or (use != Use.LIST and plain in own)
            or "__pycache__" in path.parts
            or (plain.endswith("-shm") and Path(plain[:-4]).is_file())  # SQLite's locks
            or plain.startswith(str(root / job.output))
            or path in scratch
            or any(is_covered(use, Path(plain)) for is_covered in job.reads.covered)
        ):
            continue
        kind = _kind_of(path)
        is_opened = use in (Use.READ, Use.START) and kind == stat.S_IFREG
        is_systems = _SYSTEM.match(plain) and not _SYSTEM.match(f"{root}/")
        if (is_opened or not is_systems) and _counts(use, path, kind, began_ns):
            yield use, path


def _counts(use: Use, path: Path, kind: int | None, began_ns: int) -> bool:
    is_built = path.is_relative_to(project().build)
    if kind == stat.S_IFDIR:
        is_above = use != Use.LIST and project().root.is_relative_to(os.path.normpath(path))
        return use == Use.LIST and not _is_ours(path) if is_built else not is_above
    is_scratch = is_built and path not in project().rules and is_newer(path, began_ns)
    return kind in (None, stat.S_IFREG) and not is_scratch


def _is_ours(folder: Path) -> bool:
    """Whether builds fill it. The user's own scripts may fill others under build/."""
    return folder.is_relative_to(project().state) or any(
        target.is_relative_to(folder) for target in project().rules
    )


def _unless_around(root: Path, folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(folder for folder in folders if not f"{root}/".startswith(folder))


def _shipped_elsewhere() -> Path | None:
    return None if shipped.MODELS.is_relative_to(project().root) else shipped.MODELS


def written_first(
    uses: Iterable[tuple[Use, Path]], *writes: Use, before: Use = Use.READ
) -> set[Path]:
    first: dict[Path, Use] = {}
    for use, path in list(uses):
        if use in (*writes, Use.READ, before):
            first.setdefault(path, use)
    return {path for path, use in first.items() if use in writes}


def _scratch(uses: Collection[tuple[Use, Path]]) -> set[Path]:
    """What the stage only wrote, or wrote whatever was there. A default that it writes only where
    there is none, and then reads, is an input."""
    written = {path for use, path in uses if use in (Use.WRITE, Use.APPEND)}
    unread = {path for path in written if (Use.READ, path) not in uses}
    return unread | written_first(uses, Use.WRITE, before=Use.LOOK)


def _kind_of(path: Path) -> int | None:
    """None if it is missing, and 0 if it cannot be read."""
    try:
        return stat.S_IFMT(path.stat().st_mode) * os.access(path, os.R_OK)
    except (OSError, ValueError) as error:  # libraries try any text as a path
        return None if isinstance(error, FileNotFoundError) else 0


def is_newer(path: Path, began_ns: int) -> bool:
    """A time in the future is from another machine's clock."""
    state = identity(path)
    return bool(state and began_ns < state[-1] < time.time_ns())
