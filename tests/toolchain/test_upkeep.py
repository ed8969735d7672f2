"""`verify` and `prune`."""

import os
import shutil
from pathlib import Path

import filelock
import pytest

from scons_mlir.errors import UserError
from support import refusal, succeeded
from toolchain.channel import Channel, Link, Project, contents

FILES: dict[str, str | Link] = {"bin/tool": "#!", "share/a": "a", "share/b": "b", "c": Link("bin")}


@pytest.fixture
def prefix(project: Project, channel: Channel) -> Path:
    for version in "123":
        channel.publish("tool", version, FILES | {"version": version})
    return project.pin(version="==1").install()


def test_verify_names_each_difference_and_repairs(project: Project, prefix: Path) -> None:
    (prefix / "share/__pycache__").mkdir()
    (prefix / "share/__pycache__/a.pyc").touch()
    assert succeeded(project.command("verify")).stdout == "mini: sound\n"
    times = (prefix / "share/a").stat()
    (prefix / "share/a").write_text("A")
    os.utime(prefix / "share/a", ns=(times.st_atime_ns, times.st_mtime_ns))
    (prefix / "share/b").rename(prefix / "share/d")
    (prefix / "bin/tool").chmod(0o644)
    (prefix / "c").unlink()
    (prefix / "c").symlink_to("share")
    done = project.command("verify")
    assert "verify --repair mini" in refusal(done)
    assert done.stdout.split("\n  ")[1:] == [
        *("changed: bin/tool", "changed: c", "changed: share/a"),
        *("missing: share/b", "added: share/d\n"),
    ]
    succeeded(project.command("verify", "--repair", "mini"))
    assert contents(prefix) == {*FILES, "version"}
    assert (prefix / "share/a").read_text() == "a"


def test_without_a_record_the_packages_are_the_measure(
    project: Project, prefix: Path, store: Path
) -> None:
    shutil.rmtree(store.with_name("records"))
    (prefix / "share/a").write_text("A")
    assert project.toolchain().install() == prefix
    assert project.command("verify").stdout == "mini: not as pinned\n  changed: share/a\n"


def test_a_damaged_tool_is_never_run(project: Project, prefix: Path) -> None:
    os.utime(prefix / "bin/tool", (1, 1))
    assert project.toolchain().tool("tool")
    (prefix / "bin/tool").write_text("#")
    with pytest.raises(UserError, match=r"bin/tool is not as it was installed.*--repair mini"):
        project.toolchain().tool("tool")


def test_prune_keeps_what_known_projects_pin(project: Project, prefix: Path, store: Path) -> None:
    def prune(*arguments: str) -> set[Path]:
        succeeded(project.command("prune", *arguments))
        return {path for path in store.iterdir() if path.is_dir()}

    other = Project(project.root.with_name("other"))
    theirs = other.pin(version="==2").install()
    current = project.pin(version="==3").install()
    (notes := store / "my notes").mkdir()
    assert prune("--dry-run") == {prefix, theirs, current, notes}
    with filelock.FileLock(store / f".{prefix.name}.lock"):
        assert prefix in prune()
    assert prune() == {theirs, current, notes}
    other.manifest.write_text("half an edit")
    assert theirs in prune()
    shutil.rmtree(other.root)
    assert prune() == {current, notes}
    assert contents(store.with_name("records")) == {f"{current.name}.json"}


def test_prune_keeps_a_stored_toolchain_that_is_used_as_a_folder(
    project: Project, prefix: Path
) -> None:
    project.declare(f'path = "{prefix}"')
    succeeded(project.command("prune"))
    assert prefix.is_dir()
