import os
import ssl
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import trustme

from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchain, download
from toolchain.channel import Channel, Fault, Project, contents, reply

TOOL = "tool-1-0.conda"


def status(code: int) -> Fault:
    return lambda request, body: request.send_error(code)


def cut_off(request: BaseHTTPRequestHandler, body: bytes) -> None:
    request.send_response(200)
    request.send_header("Content-Length", str(len(body)))
    request.end_headers()
    request.wfile.write(body[:50])


def cut_off_without_a_length(request: BaseHTTPRequestHandler, body: bytes) -> None:
    request.send_response(200)
    request.end_headers()
    request.wfile.write(body[:50])


def hang_up(request: BaseHTTPRequestHandler, body: bytes) -> None:
    request.close_connection = True


def the_rest(most: int | None = None) -> Fault:
    """Honours Range, and cuts the connection after `most` bytes."""

    def answer(request: BaseHTTPRequestHandler, body: bytes) -> None:
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        request.send_response(206 if start else 200)
        request.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        request.send_header("Content-Length", str(len(body) - start))
        request.end_headers()
        request.wfile.write(body[start:][:most])

    return answer


def stall(request: BaseHTTPRequestHandler, body: bytes) -> None:
    cut_off(request, body)
    request.rfile.read()


def ranges(channel: Channel) -> list[str | None]:
    return [headers.get("Range") for path, headers in channel.requests if path.endswith(TOOL)]


def other_bytes(request: BaseHTTPRequestHandler, body: bytes) -> None:
    reply(request, body[::-1])


def more_bytes(request: BaseHTTPRequestHandler, body: bytes) -> None:
    reply(request, body + b"!")


@pytest.fixture
def toolchain(project: Project, channel: Channel) -> Toolchain:
    channel.publish("library", "1", {"lib/library.so": "sound"})
    channel.publish("tool", "1", {"bin/tool": "#!"}, depends=["library"])
    return project.pin()


@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [
        (cut_off, "was cut off", 3),
        (cut_off_without_a_length, "was cut off", 3),
        (hang_up, "closed connection", 3),
        (status(429), "answered 429", 3),
        (status(500), "answered 500", 3),
        (status(404), "answered 404", 1),
        (other_bytes, "its SHA-256 should be", 1),
        (more_bytes, "its SHA-256 should be", 1),
    ],
)
def test_a_failure_is_named_and_leaves_nothing(
    toolchain: Toolchain, channel: Channel, store: Path, fault: Fault, message: str, tries: int
) -> None:
    channel.faults[TOOL] = [fault] * tries
    with pytest.raises(UserError, match=f"toolchain mini .*{TOOL}: .*{message}"):
        toolchain.install()
    assert channel.downloads.count(TOOL) == tries
    assert [path.suffix for path in store.iterdir()] == [".lock"]
    assert contents(toolchain.install()) == {"bin/tool", "lib/library.so"}


def test_passing_trouble_is_ridden_out(toolchain: Toolchain, channel: Channel) -> None:
    channel.faults[TOOL] = [cut_off, status(503)]
    assert toolchain.tool("tool").read_text() == "#!"
    assert channel.downloads.count(TOOL) == 3


def test_a_download_goes_on_for_as_long_as_it_gets_further(
    toolchain: Toolchain, channel: Channel
) -> None:
    channel.faults[TOOL] = [the_rest(20)] * 5 + [the_rest()]
    assert toolchain.tool("tool").read_text() == "#!"
    assert ranges(channel) == [None, *(f"bytes={start}-" for start in range(20, 101, 20))]


def test_the_next_run_resumes(toolchain: Toolchain, channel: Channel, store: Path) -> None:
    channel.faults[TOOL] = [cut_off, status(500), status(500), the_rest()]
    with pytest.raises(UserError, match="answered 500"):
        toolchain.install()
    assert toolchain.tool("tool").read_text() == "#!"
    assert ranges(channel)[-1] == "bytes=50-"
    assert contents(store.with_name("downloads")) == set()


@pytest.mark.parametrize(
    "faults",
    [
        [lambda request, body: cut_off(request, body[::-1]), the_rest()],
        [cut_off, status(416)],
        [cut_off, lambda request, body: (request.send_response(206), request.end_headers())],
    ],
    ids=["a wrong start", "a refused range", "another range"],
)
def test_what_cannot_be_resumed_starts_again(
    toolchain: Toolchain, channel: Channel, faults: list[Fault]
) -> None:
    channel.faults[TOOL] = [*faults]
    assert toolchain.tool("tool").read_text() == "#!"
    assert ranges(channel) == [None, "bytes=50-", None]


def test_a_stall_is_resumed_or_named(
    toolchain: Toolchain, channel: Channel, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(download, "LONGEST_SILENCE", 0.5)
    channel.faults[TOOL] = [stall, stall, stall, the_rest()]
    with pytest.raises(UserError, match=f"{TOOL}: the server stalled"):
        toolchain.install()
    assert toolchain.tool("tool").read_text() == "#!"
    assert ranges(channel)[-1] == "bytes=50-"


@pytest.mark.parametrize(
    ("after", "wait"), [("17", 17), ("Fri, 31 Dec 2999 23:59:59 GMT", 60), ("soon", 2)]
)
def test_waits_grow_and_a_busy_server_sets_its_own(
    toolchain: Toolchain, channel: Channel, monkeypatch: pytest.MonkeyPatch, after: str, wait: int
) -> None:
    def come_back_later(request: BaseHTTPRequestHandler, body: bytes) -> None:
        request.send_response(429)
        request.send_header("Retry-After", after)
        request.end_headers()

    waits: list[float] = []
    monkeypatch.setattr(download, "RETRY_DELAYS", (1, 2, 4))
    monkeypatch.setattr(time, "sleep", waits.append)
    channel.faults[TOOL] = [status(500), come_back_later, status(502)]
    toolchain.install()
    assert waits == [1, wait, 4]


def test_a_full_disk_is_named_and_its_space_given_back(
    toolchain: Toolchain, channel: Channel, store: Path
) -> None:
    channel.faults[TOOL] = [cut_off] * 3
    with pytest.raises(UserError, match="cut off"):
        toolchain.install()
    (partial,) = store.parent.rglob(f"{TOOL}.part")
    partial.unlink()
    partial.symlink_to("/dev/full")
    with pytest.raises(UserError, match=r"No space left on device.*toolchain prune"):
        toolchain.install()
    assert contents(store) == contents(store.with_name("downloads")) == set()
    assert toolchain.tool("tool").read_text() == "#!"


def test_locking_and_installing_go_through_the_proxy(
    project: Project, channel: Channel, monkeypatch: pytest.MonkeyPatch
) -> None:
    channel.publish("tool", "1", {"bin/tool": "#!"})
    with Channel() as proxy:
        proxy.files, proxy.records = channel.files, channel.records
        proxy.start()
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert project.pin().tool("tool").read_text() == "#!"
        proxy.shutdown()
    assert channel.requests == []


def test_a_silent_server_is_given_up_on(
    project: Project, channel: Channel, monkeypatch: pytest.MonkeyPatch
) -> None:
    def wait_for_the_client_to_leave(request: BaseHTTPRequestHandler, body: bytes) -> None:
        request.rfile.read()

    channel.faults[channel.publish("tool", "1", {})] = [wait_for_the_client_to_leave] * 3
    monkeypatch.setattr(download, "LONGEST_SILENCE", 0.05)
    with pytest.raises(UserError, match="did not answer"):
        project.pin().install()


def test_a_mirror_s_password_is_not_shown(
    toolchain: Toolchain, channel: Channel, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("SCONS_MLIR_CONDA_MIRROR", channel.url.replace("//", "//ada:sesame@"))
    channel.faults[TOOL] = [status(403)]
    with pytest.raises(UserError, match="403") as error:
        toolchain.install()
    assert "sesame" not in str(error.value)


def test_a_mirror_needs_a_scheme(toolchain: Toolchain, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SCONS_MLIR_CONDA_MIRROR", "mirror/conda")
    with pytest.raises(UserError, match="SCONS_MLIR_CONDA_MIRROR must start with"):
        toolchain.install()


@pytest.mark.parametrize("setting", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_is_trusted_only_when_named(
    project: Project,
    toolchain: Toolchain,
    channel: Channel,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    setting: str,
) -> None:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    for name in download.CA_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    with Channel() as secure:
        secure.files, secure.records = channel.files, channel.records
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        secure.start()
        monkeypatch.setenv("SCONS_MLIR_CONDA_MIRROR", secure.url.replace("http:", "https:"))
        with pytest.raises(UserError, match="name them in SSL_CERT_FILE"):
            toolchain.install()
        with pytest.raises(UserError, match="name them in SSL_CERT_FILE"):
            project.pin(version="==1")
        monkeypatch.setenv(setting, str(tmp_path / "authority.pem"))
        assert project.pin(version="==1").digest == toolchain.digest
        assert toolchain.tool("tool").read_text() == "#!"
        secure.shutdown()
