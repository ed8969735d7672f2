import io
import os
import zipfile
from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from scons_mlir.toolchain.solve import update_lock
from toolchain.channel import Channel, Project, archive_keys, contents, tar_of

WHEELS = 'wheels.My_Lib = ">=1"'
LIBRARY = "lib/python3.12/site-packages/my_lib.py"


def wheel(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if text.startswith("#!") else 0o100644) << 16
            archive.writestr(member, text)
    return buffer.getvalue()


def upload(channel: Channel, ending: str, attributes: str = "", **files: str) -> None:
    name, page = f"my_lib-{ending}.whl", "/simple/my-lib/"
    channel.pages[f"/files/{name}"] = wheel({"my_lib.py": ending} | files)
    link = f'<a href="{channel.url}/files/{name}" {attributes}>{name}</a>'
    channel.pages[page] = channel.pages.get(page, b"") + link.encode()


@pytest.fixture(autouse=True)
def index(channel: Channel, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", channel.url.replace("//", "//ada:sesame@") + "/simple")
    channel.publish("python", "3.12.4", {})
    channel.publish("tool", "1", {}, ["python"])


def test_the_newest_wheel_that_runs_is_pinned_without_a_host(
    project: Project, channel: Channel
) -> None:
    best = "2-cp312-cp312-manylinux_2_28_x86_64"
    upload(channel, best, **{"my_lib-2.data/scripts/my": "#!"})
    for worse in ("1-py3-none-any", "2-py3-none-any", "3rc1-py3-none-any"):
        upload(channel, worse)
    for unusable in ("cp311-cp311-manylinux1_x86_64", "cp312-cp312-manylinux_2_34_x86_64"):
        upload(channel, f"4-{unusable}")
    upload(channel, "5-py3-none-any", "data-yanked")
    upload(channel, "6-py3-none-any", 'data-requires-python="&gt;=3.13"')
    prefix = project.pin(WHEELS).install()
    assert contents(prefix) == {LIBRARY, "bin/my"}
    assert (prefix / LIBRARY).read_text() == best
    assert os.access(prefix / "bin/my", os.X_OK)
    assert "127.0.0.1" not in project.lock.read_text()
    assert all("Authorization" in headers for path, headers in channel.requests if ".whl" in path)


def test_a_wheel_moves_only_on_request(project: Project, channel: Channel) -> None:
    upload(channel, "1-py3-none-any")
    digest = project.pin(WHEELS).digest
    upload(channel, "2-py3-none-any")
    assert project.pin(WHEELS, version="==1").digest == digest
    update_lock(project.lock.parent, ["mini"])
    assert "my_lib-2-py3" in project.lock.read_text()


def test_pip_s_folder_of_wheels_serves_and_none_can_write_outside(
    project: Project, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    with pytest.raises(UserError, match=r"no wheel of My_Lib>=1 for Python 3\.12"):
        project.pin(WHEELS)
    (tmp_path / "my_lib-1-py3-none-any.whl").write_bytes(wheel({"../../../../../x": ""}))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(UserError, match="is outside"):
        project.pin(WHEELS).install()


def test_an_archive_may_be_any_file_of_the_index(project: Project, channel: Channel) -> None:
    (file := project.root / "my-lib-1.tar").write_bytes(tar_of({"my-lib-1/bin/a": "#!"}))
    channel.pages["/files/my-lib-1.tar"] = file.read_bytes()
    channel.pages["/simple/my-lib/"] = b'<a href="/files/my-lib-1.tar">my-lib-1.tar</a>'
    keys = archive_keys(file).replace(str(file), "pypi:My_Lib/my-lib-1.tar")
    assert project.declare(keys).tool("a").read_text() == "#!"
