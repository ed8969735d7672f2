"""The projects that have used the store, so that `prune` keeps their toolchains."""

import contextlib
import hashlib
import shutil
from pathlib import Path

from scons_mlir.system.home import home
from scons_mlir.toolchain.places import Places

#: A project's folder here holds links: this one, and one for each toolchain that it has used.
_ROOT = ".root"
#: Ends the name of the link for a toolchain's build tree.
BUILD = "+build"


def note_use(root: Path, name: str, places: Places) -> None:
    root = root.absolute()
    folder = home() / "projects" / hashlib.sha256(bytes(root)).hexdigest()[:16]
    for link, target in {folder / _ROOT: root, folder / name: Path(places.key)}.items():
        with contextlib.suppress(OSError):  # a read-only store, or another thread came first
            if not link.is_symlink() or link.readlink() != target:
                folder.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(target)


def known_projects() -> dict[Path, dict[str, Places]]:
    """By the root of each project that is still there: the toolchain it last used by each name."""
    projects = {}
    for root in (home() / "projects").glob(f"*/{_ROOT}"):
        if root.is_dir():
            links = (link for link in root.parent.iterdir() if link != root)
            projects[root.readlink()] = {link.name: Places(str(link.readlink())) for link in links}
    return projects


def forget_lost_projects() -> None:
    for folder in (home() / "projects").glob("*"):
        if not (folder / _ROOT).is_dir():
            shutil.rmtree(folder, ignore_errors=True)
