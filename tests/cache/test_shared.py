"""Builds that share a cache: through nginx, and through servers that misbehave."""

import contextlib
import hashlib
import itertools
import shutil
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

import cache_support
from cache_support import PASSWORD, TOKEN
from scons_mlir.engine.cache import action_result
from scons_mlir.engine.cache.action_result import Blob
from scons_mlir.engine.cache.address import parse_address
from scons_mlir.engine.cache.server import Server
from scons_mlir.engine.watch.library import library
from scons_mlir.system.home import home
from support import TOOLCHAINS, Project, refusal, stages_run

STAGES = 6
SCONSTRUCT = f"""
    from functools import partial
    def write(n, job):
        job.output.write_text(f"output {{n}}" * 1000)
    for n in range({STAGES}):
        env.MlirStage(f"out{{n}}", [], Stage("write", function=partial(write, n), toolchain=None))
"""


class Machine(Project):
    def __init__(self, root):
        super().__init__(root, SCONSTRUCT)
        library(TOOLCHAINS["new"])  # or each machine would install that toolchain to compile it
        shutil.copytree(home() / "watch", root / "home/watch")

    def build(self, url, *arguments, **environment):
        """Whatever the server does, the outputs are right and no secret is shown."""
        for file in self.root.glob("out*"):
            file.unlink()
        settings = {"SCONS_MLIR_HOME": str(self.root / "home"), "SCONS_MLIR_CACHE_TIMEOUT": "60"}
        done = self.scons(f"cache={url}", *arguments, environment=settings | environment)
        for n in range(STAGES):
            assert (self.root / f"out{n}").read_text() == f"output {n}" * 1000
        assert TOKEN not in done.stdout + done.stderr
        assert "ssword" not in done.stdout + done.stderr
        return done


@pytest.fixture
def machine(tmp_path):
    """Gives a new machine, with an empty cache, at each call."""
    numbers = itertools.count()
    return lambda: Machine(tmp_path / f"machine{next(numbers)}")


@pytest.fixture
def nginx(tmp_path):
    with cache_support.nginx(tmp_path / "nginx") as server:
        yield server


def assert_all_cached(done):
    assert (done.stdout.count("(cached)"), done.stderr) == (STAGES, "")


def only_warning(done):
    (line,) = done.stderr.splitlines()
    assert line.startswith("warning: the cache at http")
    return line


def test_one_machine_uploads_and_another_builds_nothing(machine, nginx):
    assert machine().build(nginx.url, "upload=yes", "-j1").stderr == ""
    puts = [path.split("/")[1] for method, path, _ in nginx.requests() if method == "PUT"]
    assert puts == ["cas", "ac"] * STAGES
    for result in nginx.files("ac/*"):
        blob = action_result.decode(result.read_bytes())
        content = nginx.files(f"cas/{blob.sha256}")[0].read_bytes()
        assert Blob(hashlib.sha256(content).hexdigest(), len(content)) == blob

    second = machine()
    assert_all_cached(second.build(nginx.url))
    with cache_support.dead_port() as port:  # the local cache has them now, so nothing is asked
        assert_all_cached(second.build(f"http://127.0.0.1:{port}"))


def test_it_is_read_only_until_asked_and_a_warm_machine_then_fills_it(machine, nginx):
    first = machine()
    assert first.build(nginx.url).stderr == ""
    assert {method for method, _, _ in nginx.requests()} == {"GET"}
    for _ in range(2):
        assert_all_cached(first.build(nginx.url, "upload=yes"))
    assert sum(method == "PUT" for method, _, _ in nginx.requests()) == 2 * STAGES
    assert_all_cached(machine().build(nginx.url))


def test_a_token_opens_the_cache(machine, nginx):
    url = f"{nginx.url}/token/"
    machine().build(url, "upload=yes", SCONS_MLIR_CACHE_TOKEN=TOKEN)
    assert_all_cached(machine().build(url, SCONS_MLIR_CACHE_TOKEN=f"{TOKEN}\n"))
    assert "401" in only_warning(machine().build(url, SCONS_MLIR_CACHE_TOKEN=f"{TOKEN}-expired"))


def test_a_password_opens_the_cache(machine, nginx):
    url = f"{nginx.url}/login".replace("//", f"//team:{PASSWORD}@")
    machine().build(url, "upload=yes")
    assert_all_cached(machine().build(url))
    assert "401" in only_warning(machine().build(url.replace("team", "guest")))


def test_a_server_that_refuses_uploads_is_still_read(machine, nginx):
    machine().build(f"{nginx.url}/open", "upload=yes", "-j1")
    (nginx.folder / "files/open").rename(nginx.folder / "files/frozen")
    first_put = next(path for method, path, _ in nginx.requests() if "/ac/" in path)
    (nginx.folder / "files" / first_put.replace("/open", "frozen")).unlink()
    done = machine().build(f"{nginx.url}/frozen", "upload=yes", "-j1")
    assert "405" in only_warning(done)
    assert len(stages_run(done)) == 1


def cut_blobs(nginx):
    for blob in nginx.files("cas/*"):
        blob.write_bytes(blob.read_bytes()[:-1])


def swap_results(nginx):
    results = nginx.files("ac/*")
    contents = [result.read_bytes() for result in results]
    for result, content in zip(results, [*contents[1:], contents[0]], strict=True):
        result.write_bytes(content)


def answer_with_a_login_page(nginx):
    for result in nginx.files("ac/*"):
        result.write_text("<html>Please log in</html>")


@pytest.mark.parametrize("damage", [cut_blobs, swap_results, answer_with_a_login_page])
def test_wrong_entries_cost_one_warning_and_an_upload_mends_them(machine, nginx, damage):
    machine().build(nginx.url, "upload=yes")
    damage(nginx)
    done = machine().build(nginx.url, "upload=yes")
    assert "damaged" in only_warning(done)
    assert len(stages_run(done)) == STAGES
    assert_all_cached(machine().build(nginx.url))


def test_an_evicted_blob_is_only_a_miss(machine, nginx):
    machine().build(nginx.url, "upload=yes")
    shutil.rmtree(nginx.folder / "files/cas")
    done = machine().build(nginx.url)
    assert (len(stages_run(done)), done.stderr) == (STAGES, "")


def test_a_server_that_is_down_costs_one_warning(machine):
    with cache_support.dead_port() as port:
        done = machine().build(f"http://me:{PASSWORD}@127.0.0.1:{port}", "upload=yes", "-j4")
    assert "Connection refused" in only_warning(done)


@contextlib.contextmanager
def serving(reply, certificate=None):
    """`reply` gives the raw pieces of the answer to a request. Yields the URL and the requests."""
    seen, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            with contextlib.suppress(OSError):
                for piece in itertools.takewhile(lambda _: not over.is_set(), reply(self)):
                    self.wfile.write(piece)

        do_HEAD = do_PUT = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}", seen
        finally:
            over.set()
            server.shutdown()


OK = b"HTTP/1.0 200 OK\r\n\r\n"
MAGIC = b"\x28\xb5\x2f\xfd"  # how a zstd frame begins
MISSING = b"HTTP/1.0 404 Not Found\r\n\r\n"
HUGE_RESULT = action_result.encode(Blob("0" * 64, 1 << 50))


def forever(piece):
    while True:
        time.sleep(0.02)
        yield piece


def silent(request):
    return forever(b"")


def trickling_headers(request):
    return itertools.chain([b"HTTP/1.0 200 OK\r\nServer: "], forever(b"x"))


def trickling_blob(request):
    if "/ac/" in request.path:
        return [OK, HUGE_RESULT]
    return itertools.chain([OK, MAGIC], forever(b"x"))


def always_a_little_late(request):
    time.sleep(0.55)
    return [MISSING]


def silent_on_uploads(request):
    return forever(b"") if request.command == "PUT" else [MISSING]


@pytest.mark.parametrize(
    "reply", [silent, trickling_headers, trickling_blob, always_a_little_late, silent_on_uploads]
)
def test_a_slow_server_is_given_up_once(machine, reply):
    with serving(reply) as (url, seen):
        options = ["upload=yes"] * (reply is silent_on_uploads)
        done = machine().build(url, "-j1", *options, SCONS_MLIR_CACHE_TIMEOUT="0.4")
    assert "too slow" in only_warning(done)
    assert len(seen) <= 2


def test_a_busy_build_does_not_blame_the_server(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(time, "process_time", lambda: next(clock))
    with serving(always_a_little_late) as (url, _):
        assert not Server(parse_address(url), patience=0.01).has("ac/absent")


def endless_result(request):
    return itertools.chain([OK], itertools.repeat(bytes(65536)))


def endless_blob(request):
    if "/ac/" in request.path:
        return [OK, HUGE_RESULT]
    return itertools.chain([OK, MAGIC], itertools.repeat(b"junk" * 16384))


def repeats_the_token(request):
    return [f"HTTP/1.0 500 {request.headers['Authorization']}\r\n\r\n".encode()]


def is_not_http(request):
    return [f"{request.headers['Authorization']}\r\n".encode()]


def breaks_off(request):
    return [b"HTTP/1.0 200 OK\r\nContent-Length: 100\r\n\r\nshort"]


def redirects(request):
    return [b"HTTP/1.0 302 Found\r\nLocation: /login\r\n\r\n"]


@pytest.mark.parametrize(
    "reply", [endless_result, endless_blob, repeats_the_token, is_not_http, breaks_off, redirects]
)
def test_a_broken_server_costs_one_warning(machine, reply):
    with serving(reply) as (url, seen):
        done = machine().build(url, "-j1", SCONS_MLIR_CACHE_TOKEN=TOKEN)
    only_warning(done)
    assert sum("/ac/" in path for path in seen) <= 3
    assert "/login" not in seen


def test_https_needs_a_trusted_certificate(machine, tmp_path):
    authority, trusted = trustme.CA(), str(tmp_path / "authority.pem")
    authority.cert_pem.write_to_path(trusted)
    with serving(lambda _: [MISSING], authority.issue_cert("127.0.0.1")) as (url, seen):
        assert "SSL_CERT_FILE" in only_warning(machine().build(url))
        assert not seen
        assert machine().build(url, REQUESTS_CA_BUNDLE=trusted).stderr == ""
        assert len(seen) == STAGES


@pytest.mark.parametrize(
    ("argument", "environment", "message"),
    [
        ("cache=grpc://me:secret@cache.invalid", {}, "must look like"),
        ("cache=http://me:1/secret@cache.invalid", {}, "Percent-encode"),
        ("cache=http://me:secret", {}, "must look like"),
        ("cache=http://cache.invalid", {"SCONS_MLIR_CACHE_TOKEN": "a\nsecret"}, "one word"),
        ("cache=http://cache.invalid", {"SCONS_MLIR_CACHE_TIMEOUT": "soon"}, "seconds"),
        ("upload=yes", {}, "cache=URL"),
        ("cache=SConstruct", {}, "is a file"),
    ],
)
def test_bad_settings_are_explained_without_their_secrets(machine, argument, environment, message):
    said = refusal(machine().try_scons("-n", argument, environment=environment))
    assert message in said
    assert "secret" not in said


def test_action_results_are_protobuf():
    digest = b"\x0a\x40" + b"a" * 64 + b"\x10\xac\x02"
    message = b"\x12\x52" + b"\x0a\x09entry.zst" + b"\x12\x45" + digest
    assert action_result.encode(Blob("a" * 64, 300)) == message
    exit_code, worker = b"\x20\x00", b"\x4a\x04\x0a\x02ci"  # servers add the latter
    assert action_result.decode(exit_code + worker + message) == Blob("a" * 64, 300)
