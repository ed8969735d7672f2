"""A conda channel of miniature packages, served on loopback, and a project that uses it."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
import threading
import zipfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from scons_mlir.toolchain import Toolchain, Toolchains
from scons_mlir.toolchain.solve import update_lock

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMMAND = [str(Path(sys.executable).with_name("scons-mlir")), "toolchain"]

#: Answers one request in place of the server, given the file that was asked for.
Fault = Callable[[BaseHTTPRequestHandler, bytes], None]


class Link(NamedTuple):
    target: str
    kind: bytes = tarfile.SYMTYPE


def tar_of(files: Mapping[str, str | Link]) -> bytes:
    """A file that starts with `#!` is executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(contents, Link):
                member.linkname, member.type = contents
                tar.addfile(member)
            else:
                member.size = len(contents)
                member.mode = 0o755 if contents.startswith("#!") else 0o644
                tar.addfile(member, io.BytesIO(contents.encode()))
    return buffer.getvalue()


def _conda_package(stem: str, files: Mapping[str, str | Link]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as package:
        package.writestr(f"pkg-{stem}.tar.zst", zstd.compress(tar_of(files)))
    return buffer.getvalue()


def reply(request: BaseHTTPRequestHandler, body: bytes) -> None:
    request.send_response(200)
    request.send_header("Content-Length", str(len(body)))
    request.send_header("Cache-Control", "no-cache")
    request.end_headers()
    if request.command == "GET":
        request.wfile.write(body)


class Channel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files: dict[str, bytes] = {}
        self.records: dict[str, dict[str, object]] = {}
        #: By file name; each is used once, in order.
        self.faults: dict[str, list[Fault]] = defaultdict(list)
        self.downloads: list[str] = []
        #: By path: what it serves beside the channel.
        self.pages: dict[str, bytes] = {}
        #: The path and the headers of every request.
        self.requests: list[tuple[str, dict[str, str]]] = []

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def publish(
        self,
        name: str,
        version: str,
        files: Mapping[str, str | Link] | bytes,
        depends: Sequence[str] = (),
    ) -> str:
        """Returns the package's file name."""
        stem = f"{name}-{version}-0"
        package = files if isinstance(files, bytes) else _conda_package(stem, files)
        self.files[f"{stem}.conda"] = package
        self.records[f"{stem}.conda"] = {
            "name": name,
            "version": version,
            "build": "0",
            "build_number": 0,
            "subdir": "linux-64",
            "depends": depends,
            "size": len(package),
            "sha256": hashlib.sha256(package).hexdigest(),
        }
        return f"{stem}.conda"


class _Handler(BaseHTTPRequestHandler):
    server: Channel

    def do_GET(self) -> None:
        self.server.requests.append((self.path, dict(self.headers)))
        path = urlsplit(self.path).path  # a proxy is given the whole address
        folder, _, name = path.rpartition("/")
        records = {"/conda-forge/linux-64": self.server.records, "/conda-forge/noarch": {}}
        if folder in records and name == "repodata.json":
            reply(self, json.dumps({"packages.conda": records[folder]}).encode())
        elif name in records.get(folder, {}):
            self.server.downloads.append(name)
            faults = self.server.faults[name]
            (faults.pop(0) if faults else reply)(self, self.server.files[name])
        elif path in self.server.pages:
            faults = self.server.faults[name]
            (faults.pop(0) if faults else reply)(self, self.server.pages[path])
        else:
            self.send_error(404)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Project:
    """Has one toolchain, `mini`, made of the package `tool` and what that depends on."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifest = root / "toolchains" / "toolchains.toml"
        self.lock = root / "toolchains" / "toolchains.lock"
        self.manifest.parent.mkdir(parents=True)

    def write(self, more: str = "", version: str = ">=1") -> None:
        self.manifest.write_text(
            f'format = 1\n[toolchain.mini]\nversion = "{version}"\npackages = ["tool"]\n{more}\n'
        )

    def pin(self, more: str = "", version: str = ">=1") -> Toolchain:
        self.write(more, version)
        update_lock(self.manifest.parent)
        return Toolchains.for_project(self.root)["mini"]

    def declare(self, keys: str, name: str = "mini") -> Toolchain:
        """A toolchain that needs no lock, in place of `mini`."""
        self.manifest.write_text(f"format = 1\n[toolchain.{name}]\n{keys}\n")
        return self.toolchain(name)

    def toolchain(self, name: str = "mini") -> Toolchain:
        """As a new process would see it."""
        return Toolchains.for_project(self.root)[name]

    def command(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*COMMAND, *arguments], cwd=self.root, capture_output=True, text=True)


def archive_keys(archive: Path, version: str = "1") -> str:
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    return f'version = "=={version}"\narchive = "{archive}"\nsha256 = "{digest}"\n'


def contents(folder: Path) -> set[str]:
    """Every file and link below a folder, except the empty files that installers lock."""
    return {
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if (path.is_symlink() or not path.is_dir()) and path.suffix != ".lock"
    }
