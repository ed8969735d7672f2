import ssl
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
        monkeypatch.setenv(setting, str(tmp_path / "authority.pem"))
        assert toolchain.tool("tool").read_text() == "#!"
        secure.shutdown()
