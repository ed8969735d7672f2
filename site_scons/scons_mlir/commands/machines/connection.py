"""One ssh login for the whole build, with a shell at its other end.

The shell's input ends when this process does, even after SIGKILL, so it can always clean up.
"""

import contextlib
import io
import os
import re
import secrets
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import BinaryIO

from scons_mlir.commands.machines.address import Address
from scons_mlir.system import processes

#: A host's configuration may be meant for interactive logins.
_PLAIN = ["-T", "-oRemoteCommand=none", "-oClearAllForwardings=yes"]
_CONNECT_SECONDS = 20
_CLOSE_SECONDS = 5


class Connection:
    def __init__(self, address: Address) -> None:
        self.host = address.host
        # Not in TMPDIR: a socket's path must be short, and rsync splits --rsh at spaces.
        self._folder = Path(tempfile.mkdtemp(prefix="scons-mlir-", dir="/tmp"))
        self._log = self._folder / "log"
        self._mark = secrets.token_hex(16)
        ssh, master = ["ssh", *_PLAIN, *address.options], ["-oControlMaster=no"]
        # A connection that the user keeps open may have cost them a one-time code.
        if self._try(*ssh, "-Ocheck").returncode:
            ssh += ["-S", str(self._folder / "socket")]
            master = ["-oControlMaster=yes", "-oControlPersist=no"]
        if b"\nconnecttimeout none" in self._try(*ssh, "-G").stdout:
            master.append(f"-oConnectTimeout={_CONNECT_SECONDS}")
        self._ssh = [*ssh, "-oControlMaster=no", "-oBatchMode=yes"]
        with self._log.open("wb") as log:  # in the terminal's process group, to ask for a password
            self._shell = subprocess.Popen(
                [*ssh, *master, "--", self.host, "exec sh"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def command(self, script: str) -> list[str]:
        """Runs that file in a session, and so a process group, of its own."""
        return [*self._ssh, "--", self.host, f"exec sh {shlex.quote(script)}"]

    def define(self, script: str) -> None:
        """Runs it in the shell itself, so that its variables, functions and traps last."""
        assert self._shell.stdin
        with contextlib.suppress(BrokenPipeError):  # the next answer will say why
            self._shell.stdin.write(os.fsencode(f"{script}\n"))
            self._shell.stdin.flush()

    def ask(self, script: str) -> bytes:
        with io.BytesIO() as answer:
            self.ask_into(answer, script)
            return answer.getvalue()

    def ask_into(self, file: BinaryIO, script: str) -> None:
        assert self._shell.stdout
        self.define(f"(set -e\n{script}\n) </dev/null 2>&1; echo {self._mark} $?")
        held, ending = b"", re.compile(rf"{self._mark} (\d+)\n".encode())
        while not (end := ending.search(held)):
            file.write(held[:-1000])  # the rest may be the start of the mark, or an error
            if not (more := os.read(self._shell.stdout.fileno(), 1 << 20)):
                raise self._lost()
            held = held[-1000:] + more
        if int(end[1]):
            said = held[: end.start()][-1000:].decode(errors="replace").strip()
            raise ConnectionError(f"on {self.host}: {said}")
        file.write(held[: end.start()])

    def mirror(self, here: Path, names: list[str], there: str) -> None:
        """Makes each named folder there equal to ours, with files in place of links."""
        done = processes.run(
            [
                *("rsync", "--recursive", "--copy-links", "--perms", "--times", "--partial"),
                *("--fuzzy", "--delete-after"),  # only what differs from the old version travels
                "--files-from=-",
                f"--rsh={' '.join(self._ssh)}",
                f"--rsync-path=cd {shlex.quote(there)} && rsync",
                *(".", f"[{self.host}]:." if ":" in self.host else f"{self.host}:."),
            ],
            cwd=here,
            input="".join(f"{name}/\n" for name in names).encode(),
            capture_output=True,
        )
        if done.returncode:
            raise ConnectionError(
                f"cannot copy to {self.host}: {done.stderr.decode(errors='replace').strip()}\n"
                f"Check that {there} has room, and that a login there prints nothing."
            )

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._shell.communicate(timeout=_CLOSE_SECONDS)
        self._shell.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _try(self, *ssh: str) -> "subprocess.CompletedProcess[bytes]":
        return processes.run([*ssh, "--", self.host], capture_output=True)

    def _lost(self) -> ConnectionError:
        status = self._shell.wait()
        if status < 0 or status == 255:  # Ctrl-C reaches ssh before this process hears of it
            processes.stopped.wait(0.2)
        said = self._log.read_text(errors="replace").strip() or "the connection was closed"
        return ConnectionError(
            f"cannot reach {self.host}: {said}\nCheck that `ssh {self.host}` logs in, "
            "with the same user and port."
        )
