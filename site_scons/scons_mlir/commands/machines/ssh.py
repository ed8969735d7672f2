"""A machine that is reached by ssh, and gets copies of our files.

There, the project's folder has

    kept/<hash of our path>/<hash of the contents>    so that no copy can be stale
    session.XXXXXX/<n>/tree/<our path>                hard links to those, made anew for each run
"""

import atexit
import contextlib
import hashlib
import itertools
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import join, quote

from scons_mlir.commands.machines.address import parse_address
from scons_mlir.commands.machines.connection import Connection
from scons_mlir.commands.machines.luggage import Luggage
from scons_mlir.commands.machines.machine import Command, OtherMachine, Program
from scons_mlir.commands.machines.results import mark_as_result
from scons_mlir.errors import UserError
from scons_mlir.system import processes
from scons_mlir.system.digests import Digests
from scons_mlir.system.files import replacing

_PASSED = (
    "CUDA_VISIBLE_DEVICES",
    "OMP_NUM_THREADS",
    "SCONS_MLIR_EMULATOR_MEMORY",
    "SCONS_MLIR_EMULATOR_ORDER",
    "SCONS_MLIR_VULKAN_DEVICE",
)
_DEFAULT_FOLDER = '"${XDG_CACHE_HOME:-$HOME/.cache}/scons-mlir/remote"'
_WORTH_A_NOTE = 50_000_000  # bytes

_PREPARE = r"""
fail() { echo "$*"; exit 1; }
[ "$(uname -sm)" = "Linux x86_64" ] || fail "it is $(uname -sm). Choose an x86-64 Linux machine."
command -v rsync >/dev/null || fail "rsync is not installed. Install it there."
(umask 077; mkdir -p "$root/kept") && cd "$root" && mktemp -d "$PWD/session.XXXXXX" ||
  fail "Name a folder that you can write to, as in runner=ssh://HOST/FOLDER."
"""
#: sshd ends no process when a client without a terminal goes away.
_FUNCTIONS = """
stop() {
  read -r group <"$1/group" && rm "$1/group" || return 0
  kill -s TERM -- "-$group" || return 0
  for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$group" || return 0; sleep 0.1; done
  kill -s KILL -- "-$group" || :
} 2>/dev/null
place() { ln "$1" "$2" 2>/dev/null || cp -p "$1" "$2"; }
list() { find "$1" -type f -printf '%i %s %T@ /%P\\0'; }
trap 'for run in "$session"/*; do stop "$run"; done; rm -rf "$session"' EXIT
trap exit HUP INT PIPE TERM
"""


class OverSsh(OtherMachine):
    def __init__(self, text: str, project: Path, digests: Digests) -> None:
        self.name, self._address, self._digests = text, parse_address(text), digests
        for program, package in (("ssh", "openssh-client"), ("rsync", "rsync")):
            if not shutil.which(program):
                raise UserError(f"runner=ssh:// needs {program} here. Install {package}.")
        self._project = f"scons-mlir-{_hash(f'{platform.node()} {os.getuid()} {project}')}"
        self._connection: Connection | None = None
        self._session = ""
        self._numbers = itertools.count()
        #: By our file: its name in kept/, once this build has sent it.
        self._sent: dict[Path, str] = {}

    def shell(self, script: str) -> bytes:
        return self._connected().ask(script)

    @contextlib.contextmanager
    def command(self, program: Program, arguments: Sequence[str]) -> Iterator[Command]:
        connection = self._connected()
        run = f"{self._session}/{next(self._numbers)}"
        luggage, listing = Luggage(program, arguments, f"{run}/tree"), f"list {quote(run)}/tree"
        texts = {luggage.there(path): text for path, text in luggage.texts.items()}
        texts[f"{run}/start"] = _start_script(program, luggage, run)
        folders = luggage.folders | {path.parent for path in (*luggage.files, *luggage.texts)}
        steps = [join(["mkdir", "-p", luggage.there(folder)]) for folder in folders]
        for file, name in self._send(luggage.files).items():
            steps.append(join(["place", f"kept/{name}", luggage.there(file)]))
        steps += [f"printf %s {quote(text)} >{quote(path)}" for path, text in texts.items()]
        before = self.shell("\n".join([*steps, listing])).split(b"\0")
        try:
            yield Command(connection.command(f"{run}/start"), dict(os.environ))
        finally:
            if not processes.stopped.is_set():
                after = self.shell(f"stop {quote(run)}; {listing}").split(b"\0")
                for line in sorted({*after} - {*before}):
                    self._fetch(_listed(line), luggage)
                for removed in luggage.results - set(map(_listed, filter(None, after))):
                    removed.unlink(missing_ok=True)
                self.shell(join(["rm", "-rf", run]))

    def _connected(self) -> Connection:
        if not self._connection:
            self._connection = Connection(self._address)
            atexit.register(self._close, self._connection)
        if not self._session:
            folder = quote(self._address.folder) if self._address.folder else _DEFAULT_FOLDER
            self._connection.ask(":")  # past whatever a login prints
            self._connection.define(f"root={folder}/{self._project}")
            self._session = os.fsdecode(self._connection.ask(_PREPARE).removesuffix(b"\n"))
            self._connection.define(
                f'session={quote(self._session)}; cd "$session/.."\n{_FUNCTIONS}'
            )
        return self._connection

    def _send(self, files: set[Path]) -> dict[Path, str]:
        """Returns their names in kept/."""
        names = {file: self._name_of(file.resolve()) for file in files}
        new = {f.resolve(): n for f, n in names.items() if self._sent.get(f.resolve()) != n}
        if not new:
            return names
        kept = self.shell("find kept -type f -printf '%P\\n'").decode(errors="replace").split()
        size = sum(file.stat().st_size for file, name in new.items() if name not in kept)
        if size > _WORTH_A_NOTE:
            print(f"note: copying {size / 1e6:.0f} MB to {self._address.host}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            for file, name in new.items():
                Path(folder, name).parent.mkdir()
                Path(folder, name).symlink_to(file)
            there = str(Path(self._session).with_name("kept"))
            self._connected().mirror(Path(folder), list(map(_hash, new)), there)
        self._sent |= new
        return names

    def _name_of(self, file: Path) -> str:
        try:
            return f"{_hash(file)}/{(self._digests.of(file) or '')[:16]}"
        except OSError as error:
            raise UserError(f"cannot read {file} to copy it: {error.strerror}") from None

    def _fetch(self, path: Path, luggage: Luggage) -> None:
        if self._sent.pop(path.resolve(), None):  # the program has written through the hard link
            self.shell(f"rm -rf kept/{_hash(path.resolve())}")
        if not luggage.may_come_back(path):
            print(f"warning: {path} is not copied back, as args= does not name it", file=sys.stderr)
            return
        try:
            with replacing(path.resolve()) as partial, partial.open("wb") as file:
                self._connected().ask_into(file, join(["cat", luggage.there(path)]))
        except ConnectionError:
            raise
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from None
        if path.parent in luggage.outputs:
            mark_as_result(path)

    def _close(self, connection: Connection) -> None:
        for file in self._sent:
            if not file.exists():  # a temporary one, whose path will never come again
                connection.define(f"rm -rf kept/{_hash(file)}")
        connection.close()


def _start_script(program: Program, luggage: Luggage, run: str) -> str:
    lines = [f"echo $$ >{quote(run)}/group && cd {quote(luggage.there(program.folder))} || exit"]
    lines += [f"export {name}={quote(os.environ[name])}" for name in _PASSED if name in os.environ]
    # Relative, as the folder there may hold a separator.
    if folders := ":".join(os.path.relpath(f, program.folder) for f in luggage.library_folders):
        lines.append(
            f'export LD_LIBRARY_PATH={quote(folders)}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
        )
    # Without exec, so that the shell names a signal that ends the program. ssh would not.
    return "\n".join([*lines, join([luggage.there(program.path), *luggage.arguments]), "exit\n"])


def _listed(line: bytes) -> Path:
    return Path(os.fsdecode(line.split(b" ", 3)[3]))


def _hash(text: str | Path) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
