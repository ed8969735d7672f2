"""Servers for a shared cache, on loopback."""

import contextlib
import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from machine_support import system_program

TOKEN = "t0ken-of-the-team"
PASSWORD = "pa%2Fssword"

_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    log_format short '$request_method $uri $status';
    access_log access.log short;
    client_body_temp_path temporary;
    proxy_temp_path temporary;
    fastcgi_temp_path temporary;
    uwsgi_temp_path temporary;
    scgi_temp_path temporary;
    server {
        listen 127.0.0.1:PORT;
        root files;
        dav_methods PUT;
        create_full_put_path on;
        client_max_body_size 0;
        location /token/ { if ($http_authorization != "Bearer TOKEN") { return 401; } }
        location /login/ { auth_basic cache; auth_basic_user_file users; }
        location /frozen/ { dav_methods off; }
    }
}
"""


@dataclass(frozen=True)
class Nginx:
    url: str
    folder: Path

    def files(self, pattern):
        return sorted(file for file in (self.folder / "files").glob(pattern) if file.is_file())

    def requests(self):
        """Each as its method, path and status."""
        return [line.split() for line in (self.folder / "access.log").read_text().splitlines()]


@contextlib.contextmanager
def dead_port():
    """A port of ours that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextlib.contextmanager
def nginx(folder):
    program = system_program("nginx", "nginx-light")  # conda-forge's has no WebDAV, so no PUT
    with dead_port() as port:
        configuration = _CONFIGURATION.replace("PORT", str(port)).replace("TOKEN", TOKEN)
    (folder / "files").mkdir(parents=True)
    (folder / "users").write_text("team:{PLAIN}pa/ssword\n")
    (folder / "nginx.conf").write_text(configuration)
    command = [program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    if os.geteuid() == 0:
        command += ["-g", "user root;"]  # or it gives its temporary folder to nobody
    with subprocess.Popen(command) as process:
        try:
            while not (folder / "nginx.pid").exists():  # written once it listens
                assert process.poll() is None, (folder / "error.log").read_text()
                time.sleep(0.01)
            yield Nginx(f"http://127.0.0.1:{port}", folder)
        finally:
            process.kill()
