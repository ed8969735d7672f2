"""Turning a git commit into an archive, with the user's own git and so with their logins."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.system.files import replacing
from scons_mlir.toolchain.manifest import Commit
from scons_mlir.toolchain.mirror import without_password

#: Set inside hooks, and would point git at the user's own repository.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def export_commit(source: Commit, archive: Path) -> None:
    """Writes the commit's files, and those of its submodules, under one top folder."""
    tree = archive.with_name("checkout")
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir()
    try:
        _check_out(source, tree)
        with replacing(archive) as partial, tarfile.open(partial, "w") as tar:
            tar.add(tree, "source", filter=lambda m: None if m.name.endswith("/.git") else m)
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip()
        raise UserError(
            without_password(
                f"git cannot fetch commit {source.commit} from {source.repository}: {said}\n"
                "Check 'git' and 'commit' in the manifest, and the network."
            )
        ) from None
    finally:
        shutil.rmtree(tree, ignore_errors=True)


def _check_out(source: Commit, tree: Path) -> None:
    if not shutil.which("git"):
        raise UserError(
            "its source is a git commit, and there is no git. Install it, or pin an archive."
        )
    environment = {name: each for name, each in os.environ.items() if name not in _REDIRECTIONS}

    def git(*arguments: str) -> None:
        settings = ["core.autocrlf=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=300"]
        command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
        subprocess.run(command, cwd=tree, env=environment, capture_output=True, check=True)

    git("init")
    git("remote", "add", "--", "origin", source.repository)
    try:
        git("fetch", "--depth=1", "origin", source.commit)
    except subprocess.CalledProcessError:  # some servers give out only branches and tags
        git("fetch", "--tags", "origin")
    git("checkout", "--detach", source.commit)
    git("submodule", "update", "--init", "--recursive", "--depth=1")
