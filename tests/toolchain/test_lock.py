import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchains
from scons_mlir.toolchain.solve import update_lock
from toolchain.channel import Channel, Project, zstd


def locked_files(project: Project) -> list[str]:
    packages = json.loads(project.lock.read_text())["toolchains"]["mini"]["packages"]
    return [package["file"] for package in packages]


def test_the_lock_pins_files_and_no_host(project: Project, channel: Channel) -> None:
    file = channel.publish("tool", "1.2", {"bin/tool": "#!"}, depends=["headers"])
    channel.publish("headers", "1", {"include/a.h": ""})
    toolchain = project.pin('title = "Tool"\nskip = ["head*"]')
    assert (toolchain.version, toolchain.description) == ("1.2", "Tool 1.2")
    assert json.loads(project.lock.read_text())["toolchains"]["mini"]["packages"] == [
        {
            "channel": "conda-forge",
            "subdir": "linux-64",
            "file": file,
            "size": len(channel.files[file]),
            "sha256": hashlib.sha256(channel.files[file]).hexdigest(),
        }
    ]
    assert "127.0.0.1" not in project.lock.read_text()
    assert channel.downloads == []


@pytest.mark.parametrize(
    ("specifier", "chosen"),
    [
        ("==1.2", "1.2"),
        ("==1.2.*", "1.2.5"),
        ("~=1.2", "1.20"),
        (">=1, <2, !=1.20.*", "1.2.5"),
        (">1", "2.0"),
    ],
)
def test_specifiers_mean_what_they_do_in_python(
    project: Project, channel: Channel, specifier: str, chosen: str
) -> None:
    for version in ("1.2", "1.2.5", "1.20", "2.0"):
        channel.publish("tool", version, {})
    assert project.pin(version=specifier).version == chosen


def test_the_lock_serves_an_old_glibc(project: Project, channel: Channel) -> None:
    channel.publish("tool", "1", {}, depends=["__glibc >=2.28"])
    channel.publish("tool", "2", {}, depends=["__glibc >=2.29"])
    assert project.pin().version == "1"


def test_pins_move_only_when_they_must_or_on_request(project: Project, channel: Channel) -> None:
    channel.publish("tool", "1", {}, depends=["library"])
    channel.publish("library", "1", {})
    project.pin()
    channel.publish("tool", "2", {}, depends=["library"])
    channel.publish("library", "2", {})
    assert update_lock(project.lock.parent) == {}
    project.pin(version=">=2")
    assert locked_files(project) == ["library-1-0.conda", "tool-2-0.conda"]
    update_lock(project.lock.parent, upgrade=["mini"])
    assert locked_files(project) == ["library-2-0.conda", "tool-2-0.conda"]


@pytest.mark.parametrize(
    ("version", "message"),
    [("==9", r"(?s)cannot lock toolchain 'mini'.*tool ==9"), ("1.0", "not a version specifier")],
)
def test_a_failure_to_solve_leaves_the_lock(
    project: Project, channel: Channel, version: str, message: str
) -> None:
    channel.publish("tool", "1", {})
    project.pin()
    before = project.lock.read_text()
    with pytest.raises(UserError, match=message):
        project.pin(version=version)
    assert project.lock.read_text() == before


def test_a_channel_that_is_not_there(project: Project) -> None:
    with pytest.raises(UserError, match=r"(?s)cannot lock toolchain 'mini'.*conda-forgery"):
        project.pin('channel = "conda-forgery"')


@pytest.mark.parametrize(
    "more",
    [
        'dependencies = {other = ">=1"}',
        'skip = ["other"]',
        '[toolchain.second]\nversion = "==1"\npackages = ["tool"]',
    ],
)
def test_a_stale_lock_says_what_to_run(project: Project, channel: Channel, more: str) -> None:
    channel.publish("tool", "1", {})
    project.pin()
    project.write(more)
    with pytest.raises(UserError, match="run `scons-mlir toolchain lock`"):
        Toolchains.for_project(project.root)


def test_half_of_the_pins_never_falls_back_to_ours(project: Project) -> None:
    project.write()
    with pytest.raises(UserError, match="run `scons-mlir toolchain lock`"):
        Toolchains.for_project(project.root)
    project.manifest.rename(project.lock)
    with pytest.raises(UserError, match=r"cannot read .*toolchains\.toml"):
        Toolchains.for_project(project.root)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2"),
        ('  "mini"', '<<<<<<< HEAD\n  "mini"', "is damaged"),
        ('"size"', '"length"', "is damaged"),
        ('"tool-1', '"../tool-1', "is damaged"),
    ],
)
def test_an_unreadable_lock(
    project: Project, channel: Channel, old: str, new: str, message: str
) -> None:
    channel.publish("tool", "1", {})
    project.pin()
    project.lock.write_text(project.lock.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        Toolchains.for_project(project.root)


def test_the_digest_follows_contents_and_not_places(
    project: Project, channel: Channel, store: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    channel.publish("tool", "1", {})
    channel.publish("tool", "2", {})
    changes = ['keep = ["a"]', 'drop = ["a"]', 'links = {a = "b"}', 'environment = {A = "b"}']
    digests = [project.pin(more, "==1").digest for more in ["", *changes]]
    digests.append(project.pin(version="==2").digest)
    assert len(set(digests)) == len(digests)
    assert not store.exists()

    project.pin('title = "Renamed"', version="<2")
    moved = shutil.move(project.root, project.root.with_name("moved"))
    monkeypatch.setenv("SCONS_MLIR_HOME", str(store / "elsewhere"))
    assert Toolchains.for_project(Path(moved))["mini"].digest == digests[0]


def test_a_project_inherits_what_it_does_not_name(project: Project, channel: Channel) -> None:
    ours = Toolchains.for_project(project.root.parent)
    project.manifest.write_text('format = 1\n[toolchain.new]\nenvironment.A = "b"\n')
    update_lock(project.lock.parent)
    theirs = Toolchains.for_project(project.root)
    assert set(theirs) == set(ours)
    assert [name for name in ours if theirs[name].digest != ours[name].digest] == ["new"]
    assert theirs["new"].description == ours["new"].description
    assert channel.requests == []


def test_names_follow_the_version_and_the_newest_that_solves_is_taken(
    project: Project, channel: Channel
) -> None:
    for version in ("20.1", "21.1", "22.1"):
        channel.publish("tool", version, {f"lib/a.so.{version}": version})
    for major in (20, 21):
        channel.publish(f"cc-{major}", "1", {})
    more = 'dependencies."cc-{major}" = ""\nlinks."lib/a.so" = "a.so.{major}.{minor}"'
    assert (project.pin(more, ">=20").install() / "lib/a.so").read_text() == "21.1"
    assert (project.pin(more, "==20.*").install() / "lib/a.so").read_text() == "20.1"
    assert locked_files(project) == ["cc-20-1-0.conda", "tool-20.1-0.conda"]
    assert project.pin(more, ">=20").version == "20.1"
    with pytest.raises(UserError, match=r"conda-forge has: .*22\.1, 21\.1"):
        project.pin(more, "==19.*")


def test_a_version_that_is_changed_back_gets_the_files_it_had(
    project: Project, channel: Channel
) -> None:
    channel.publish("library", "1", {})
    channel.publish("tool", "1", {}, depends=["library"])
    first = project.pin(version="==1").digest
    channel.publish("library", "2", {})
    channel.publish("tool", "2", {}, depends=["library >=2"])
    assert project.pin(version="==2").digest != first
    assert project.pin(version="==1").digest == first


def test_check_fails_when_lock_would_change_anything(project: Project, channel: Channel) -> None:
    channel.publish("tool", "1", {})
    project.pin('[toolchain.second]\nversion = "==1"\npackages = ["tool"]')
    before, asked = project.lock.read_text(), len(channel.requests)
    assert project.command("lock", "--check").returncode == 0
    project.write(version="==1")
    done = project.command("lock", "--check")
    assert done.returncode == 1
    assert "'mini' has changed" in done.stderr
    assert "'second', which the manifest lacks" in done.stderr
    assert (project.lock.read_text(), len(channel.requests)) == (before, asked)


def test_an_unchanged_list_of_packages_is_not_fetched_again(
    project: Project, channel: Channel
) -> None:
    def tagged(request: BaseHTTPRequestHandler, body: bytes) -> None:
        is_known = request.headers["If-None-Match"] == '"one"'
        request.send_response(304 if is_known else 200)
        request.send_header("ETag", '"one"')
        request.end_headers()
        request.wfile.write(b"" if is_known else body)

    channel.publish("tool", "1", {})
    listing = json.dumps({"packages.conda": channel.records}).encode()
    channel.pages["/conda-forge/linux-64/repodata.json.zst"] = zstd.compress(listing)
    channel.faults["repodata.json.zst"] = [tagged, tagged]
    project.pin()
    channel.pages["/conda-forge/linux-64/repodata.json.zst"] = b"never read"
    assert project.pin(version="==1").version == "1"


def test_a_page_in_place_of_the_list_of_packages(project: Project, channel: Channel) -> None:
    channel.pages["/portal/noarch/repodata.json"] = b"<html>Log in first"
    with pytest.raises(UserError, match="list of packages is damaged"):
        project.pin('channel = "portal"')


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        lambda pin: pin.update(version="1.1"),
        lambda pin: pin["packages"].pop(0),
        lambda pin: pin["packages"][0].update(sha256="0" * 64),
    ],
    ids=["version", "packages", "digest"],
)
def test_an_edited_lock_fails_the_check_until_it_is_mended(project, channel, edit, has_checksum):
    channel.publish("tool", "1", {}, depends=["library"])
    channel.publish("library", "1", {})
    project.pin()
    channel.publish("library", "2", {})
    sound = project.lock.read_text()
    document = json.loads(sound)
    if not has_checksum:
        del document["toolchains"]["mini"]["checksum"]
    project.lock.write_text(json.dumps(document))
    assert project.command("lock", "--check").returncode == 0
    edit(document["toolchains"]["mini"])
    project.lock.write_text(json.dumps(document))
    done = project.command("lock", "--check")
    assert done.returncode == 1 and "the pin of 'mini'" in done.stderr
    assert json.loads(project.lock.read_text()) == document
    assert project.command("lock").returncode == 0
    assert project.command("lock", "--check").returncode == 0
    assert len(document["toolchains"]["mini"]["packages"]) < 2 or project.lock.read_text() == sound
