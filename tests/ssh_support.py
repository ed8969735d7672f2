"""A real sshd on loopback, for the user who runs the tests."""

import contextlib
import os
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from cache_support import dead_port
from machine_support import system_program

_SERVER = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
PidFile {folder}/sshd.pid
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
ForceCommand . {folder}/login; eval "$SSH_ORIGINAL_COMMAND"
SetEnv HOME={folder}/home
"""
_CLIENT = """
Host box
    HostName 127.0.0.1
    Port {port}
    IdentityFile {folder}/user
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile {folder}/known_hosts
    StrictHostKeyChecking accept-new
    KexAlgorithms curve25519-sha256
    RemoteCommand tmux attach
    RequestTTY yes
"""


@dataclass
class Sshd:
    """It is the host `box` for the ssh in `environment`."""

    folder: Path
    environment: dict[str, str]

    @contextlib.contextmanager
    def logging_in_with(self, script):
        (self.folder / "login").write_text(script)
        try:
            yield
        finally:
            (self.folder / "login").write_text("")

    @contextlib.contextmanager
    def configured_with(self, line):
        usual = (self.folder / "ssh_config").read_text()
        (self.folder / "ssh_config").write_text(f"{usual}    {line}\n")
        try:
            yield
        finally:
            (self.folder / "ssh_config").write_text(usual)

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")


@contextlib.contextmanager
def sshd(folder):
    server, ssh = system_program("sshd", "openssh-server"), system_program("ssh", "openssh-client")
    system_program("rsync", "rsync")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # only the system's service makes it
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", folder / key], check=True)
    with dead_port() as port:
        (folder / "sshd_config").write_text(_SERVER.format(port=port, folder=folder))
        (folder / "ssh_config").write_text(_CLIENT.format(port=port, folder=folder))
    (folder / "login").touch()
    (folder / "home").mkdir()
    # ssh finds ~/.ssh/config through the password database, whatever HOME says.
    (wrapper := folder / "bin/ssh").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([ssh, f"-F{folder}/ssh_config"])} "$@"\n')
    wrapper.chmod(0o755)
    command = [server, "-D", "-f", folder / "sshd_config", "-E", folder / "log"]
    with subprocess.Popen(command) as process:
        try:
            while not (folder / "sshd.pid").exists():  # written once it listens
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.01)
            yield Sshd(folder, {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"})
        finally:
            process.kill()
