"""A machine that shares our files, and is reached by a command in front of the program's."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from scons_mlir.commands.machines.machine import Command, OtherMachine, Program
from scons_mlir.errors import UserError


class Prefixed(OtherMachine):
    def __init__(self, text: str, folder: Path, shared: Path) -> None:
        """The user's paths start in `folder`. Both machines see `shared`, unlike /tmp."""
        try:
            first, *rest = shlex.split(text)
        except ValueError as error:
            raise UserError(f"runner= cannot be split into words: {str(error).lower()}") from None
        found = shutil.which(folder / os.path.expanduser(first) if "/" in first else first)  # noqa: PTH111
        if not found:
            shown = "its first word" if re.search("[:@=]", first) else f"'{first}'"
            raise UserError(
                f"runner=: {shown} is not a program here. Install it or give its path. "
                "For a host, write runner=ssh://HOST; to set a variable, start with env."
            )
        if first == "ssh":  # its shell would take the arguments apart, in another folder
            raise UserError("runner=: write ssh://HOST, which also copies the files")
        self._words, self._folder, self._shared = (
            [str(Path(found).absolute()), *rest],
            folder,
            shared,
        )
        self.name = first + " ..." * bool(rest)  # any of the rest may be a password

    @contextlib.contextmanager
    def command(self, program: Program, arguments: Sequence[str]) -> Iterator[Command]:
        with super().command(program, arguments) as command, self._explaining():
            yield command._replace(words=[*self._words, *command.words])

    def scratch(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(prefix=".scratch-", dir=self._shared)

    def shell(self, script: str) -> bytes:
        with self._explaining():  # in the terminal's process group, where it may ask for a login
            done = subprocess.run(
                [*self._words, "/bin/sh", "-c", script],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
            raise ConnectionError(
                f"runner={self.name} cannot run /bin/sh to look for a GPU: {said}\n"
                "Correct the prefix, or choose with emulate=yes or emulate=no."
            )
        return done.stdout

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.filename != self._words[0]:
                raise
            raise ConnectionError(
                f"runner={self.name} cannot be started: {error.strerror}. "
                "A script needs a #! line that names an installed interpreter."
            ) from None
