"""The files that a program needs on a machine that has none of ours."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from scons_mlir.commands.machines.machine import Program
from scons_mlir.commands.machines.results import earlier_results
from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import LINK, files_to_ship

#: Our programs' options whose values are never paths.
_TEXT = ("--entry", "--kernel", "--prompt", "--system")
_READ = ("--input", "--checkpoint", "--prompt-file")
_DEVICES = ("/dev/", "/proc/", "/sys/")
_SYSTEM = ("/lib/", "/lib64/", "/usr/")


class Luggage:
    """There, our absolute paths start at `tree`. Relative ones then mean what they do here."""

    def __init__(self, program: Program, arguments: Sequence[str], tree: str) -> None:
        self._start, self._tree = program.folder, tree
        self.files = {program.path, *filter(Path.is_file, _libraries_in(program.path.parent))}
        self.folders = {program.folder}
        #: Small files that have other contents there.
        self.texts: dict[Path, str] = {}
        #: Those of an earlier run, which the program may remove.
        self.results: set[Path] = set()
        self.outputs: set[Path] = set()
        self._named: list[Path] = []
        linked = _linked_by(program.path)
        self.files.update(linked)
        self.library_folders = list(dict.fromkeys(library.parent for library in linked))
        has_own_weights = any(word.partition("=")[0] == "--checkpoint" for word in arguments)
        if (weights := program.path.with_name(LINK)).is_dir() and not has_own_weights:
            self._add_folder(weights, "--checkpoint")
        if program.emulator:
            self._add_emulator(program.emulator)
        self.arguments = list(map(self._argument, ["", *arguments], arguments))

    def there(self, path: Path) -> str:
        return f"{self._tree}{path}"

    def may_come_back(self, path: Path) -> bool:
        """The other machine does not get to write wherever it likes."""
        is_named = any(str(path).startswith(str(named)) for named in self._named)
        return ".." not in path.parts and (is_named or path.is_relative_to(self._start))

    def _add_emulator(self, file: Path) -> None:
        self.library_folders.insert(0, file.parent)
        if ".so" in file.suffixes:
            self.files.add(file)
            return
        toolchain = Path(os.fsdecode(file.read_bytes().removesuffix(b"\n")))
        self.files.update(filter(Path.is_file, _libraries_in(toolchain / "lib")))
        self.texts[file] = f"{self.there(toolchain)}\n"

    def _argument(self, before: str, word: str) -> str:
        if word.startswith("-") and before not in (*_READ, "--output"):
            option, equals, value = word.partition("=")
            return option + equals + self._value(option, value)
        return self._value(before, word)

    def _value(self, option: str, word: str) -> str:
        if not word or option in _TEXT or word.startswith(_DEVICES):
            return word
        path, is_plain = self._start / word, not word.startswith("/") and ".." not in word
        if not is_plain:
            path = Path(os.path.realpath(path.parent), path.name)
            path = Path(os.path.realpath(path)) if path.name == ".." else path
        # Unlike Path's, these take a word that is too long for a file's name.
        is_file, is_folder = os.path.isfile(path), os.path.isdir(path)  # noqa: PTH112, PTH113
        has_place = os.path.isdir(path.parent) and len(path.parts) > 2  # noqa: PTH112
        is_written = option == "--output" or (has_place and option not in _READ)
        if not (is_file or is_folder or is_written) or word == "/":
            return word  # text, or a path on the other machine
        self._named.append(path)
        self.outputs |= {path} if option == "--output" else set()
        if is_folder or has_place:
            self.folders.add(path if is_folder else path.parent)
        if is_file:
            self.files.add(path)
        elif is_folder and option == "--output":
            self.results.update(earlier_results(path))
            self.files |= self.results
        elif is_folder:
            self._add_folder(path, option)
        return word if is_plain else self.there(path) + "/" * word.endswith("/")

    def _add_folder(self, folder: Path, option: str) -> None:
        self.folders.add(folder)
        if option == "--checkpoint":
            with contextlib.suppress(UserError):  # the program will say what is wrong with it
                self.files.update(folder / name for name in files_to_ship(folder))
                return
        if not self._start.is_relative_to(folder):  # `.` is a place to write, not an input
            self.files.update(filter(Path.is_file, folder.rglob("*")))


def _libraries_in(folder: Path) -> Iterator[Path]:
    yield from folder.glob("*.so")
    yield from folder.glob("*.so.*")


def _linked_by(program: Path) -> list[Path]:
    """Without the system's libraries and the driver, of which the other machine has its own."""
    listed = subprocess.run(["ldd", program], env={"PATH": os.defpath}, capture_output=True)
    found = map(os.fsdecode, re.findall(rb" => (/.*) \(0x", listed.stdout))
    return [Path(os.path.normpath(path)) for path in found if not path.startswith(_SYSTEM)]
