import os
import tarfile
from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from toolchain.channel import Channel, Link, Project, contents


def test_only_what_is_asked_for_is_kept(project: Project, channel: Channel) -> None:
    files: dict[str, str | Link] = {
        "bin/tool-1": "#!",
        "bin/twin": Link("bin/tool-1", tarfile.LNKTYPE),
        "lib/a.so.1": "code",
        "lib/a.so": Link("a.so.1"),
        "lib/a.a": "archive",
        "share/manual": "words",
    }
    channel.publish("tool", "1", files)
    layout = 'keep = ["bin/*", "lib/**"]\ndrop = ["**.a"]\nlinks = {"bin/tool" = "tool-1"}'
    prefix = project.pin(layout).install()
    assert contents(prefix) == {"bin/tool", "bin/tool-1", "bin/twin", "lib/a.so", "lib/a.so.1"}
    assert (prefix / "lib/a.so").readlink() == Path("a.so.1")
    assert (prefix / "bin/twin").read_text() == "#!"
    assert os.access(prefix / "bin/tool", os.X_OK)
    assert not os.access(prefix / "lib/a.so", os.X_OK)


def test_packages_for_any_python_go_to_the_pinned_one(project: Project, channel: Channel) -> None:
    channel.publish("python", "3.12.4", {"bin/python": "#!"})
    channel.publish("tool", "1", {"site-packages/a.py": "", "python-scripts/a": "#!"}, ["python"])
    assert contents(project.pin().install()) == {
        "bin/python",
        "bin/a",
        "lib/python3.12/site-packages/a.py",
    }


def test_of_two_packages_with_one_file_the_last_in_the_lock_wins(
    project: Project, channel: Channel
) -> None:
    channel.publish("tool", "1", {"LICENSE": "tool"}, depends=["able", "zebra"])
    channel.publish("able", "1", {"LICENSE": "able"})
    channel.publish("zebra", "1", {"LICENSE": "zebra", "bulk": os.urandom(999).hex()})
    assert (project.pin().install() / "LICENSE").read_text() == "zebra"


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ('keep = ["bin/*", "bni/*"]', r"no file matches 'bni/\*'"),
        ('links = {"bin/a" = "tool-2"}', "links 'bin/a' to 'tool-2', which is not there"),
        ('drop = ["bin/tool"]', "'bin/twin' is a hard link to 'bin/tool'"),
    ],
)
def test_a_layout_that_does_not_fit_the_packages(
    project: Project, channel: Channel, store: Path, layout: str, message: str
) -> None:
    channel.publish("tool", "1", {"bin/tool": "#!", "bin/twin": Link("bin/tool", tarfile.LNKTYPE)})
    with pytest.raises(UserError, match=message):
        project.pin(layout).install()
    assert contents(store) == set()


@pytest.mark.parametrize(
    "files",
    [
        {"../../stray": "x"},
        {"OUTSIDE/stray": "x"},
        {"door": Link("../..")},
        {"door": Link("OUTSIDE"), "door/stray": "x"},
        {"door": Link("OUTSIDE"), "door/stray": Link("x")},
        {"a/b": Link(".."), "door": Link("a/b/..")},
        {"twin": Link("OUTSIDE/precious", tarfile.LNKTYPE)},
        {"pipe": Link("", tarfile.FIFOTYPE)},
    ],
)
def test_a_package_cannot_reach_outside_its_folder(
    project: Project, channel: Channel, store: Path, tmp_path: Path, files: dict[str, str | Link]
) -> None:
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "precious").touch()

    def placed(text: str) -> str:
        return text.replace("OUTSIDE", str(outside))

    members = {
        placed(name): Link(placed(each.target), each.kind) if isinstance(each, Link) else each
        for name, each in files.items()
    }
    channel.publish("tool", "1", members)
    with pytest.raises(UserError, match=r"(is|leads) outside|not a file|both a link and a folder"):
        project.pin().install()
    assert contents(outside) == {"precious"}
    assert contents(store) == set()


def test_a_file_that_is_no_package(project: Project, channel: Channel) -> None:
    channel.publish("tool", "1", b"<html>")
    with pytest.raises(UserError, match=r"tool-1-0\.conda is not a conda package"):
        project.pin().install()
