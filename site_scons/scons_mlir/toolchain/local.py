"""A toolchain that is a folder of the user's, such as their own build of LLVM."""

import contextlib
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.system.digests import Digests
from scons_mlir.system.files import replacing
from scons_mlir.system.home import home
from scons_mlir.toolchain.manifest import Entry
from scons_mlir.toolchain.toolchain import Toolchain, digest_of
from scons_mlir.toolchain.versions import fits, told_version

#: Every file of these is a tool or a library.
_WHOLE = ("bin", "libexec", "nvvm")
#: In a build tree, the folders below these hold thousands of objects.
_LIBRARIES = ("lib", "lib64")
_LOADED = re.compile(r".*\.(so(\.[^/]*)?|bc|py)")
_SKIPPED = {"CMakeFiles", "__pycache__"}


class Local(Toolchain):
    def __init__(self, name: str, entry: Entry, folder: Path) -> None:
        super().__init__(name, entry)
        self._folder = folder.absolute()

    @property
    def origin(self) -> str:
        return "a local folder"

    @property
    def prefix(self) -> Path:
        return self._folder

    @property
    def installed(self) -> bool:
        return (self.prefix / "bin").is_dir()

    def install(self) -> Path:
        self._require_tools()
        wanted = self.entry.version
        if wanted and self._told_version and not fits(self._told_version, wanted):
            raise UserError(
                f"toolchain '{self.name}' must have a version {wanted}, and {self.prefix} "
                f"has {self._told_version}. Change 'version' or 'path' in the manifest."
            )
        return self.prefix

    @cached_property
    def digest(self) -> str:
        self.install()
        return digest_of(self._contents, self.entry.layout.environment)

    @property
    def version(self) -> str:
        least = re.search(r"(?:^|[=>~]=)\s*(\d+(?:\.\d+)*)", self.entry.version)
        return self._told_version or (least[1] if least else "0")

    def files(self) -> Iterator[str]:
        """Its tools and libraries, as paths within it."""
        self._require_tools()
        prefix = self.prefix
        for top in (*_WHOLE, *_LIBRARIES):
            for folder, folders, names in os.walk(prefix / top):
                folders[:] = sorted(set(folders) - _SKIPPED)
                within = folder[len(str(prefix)) + 1 :]
                takes_all = top in _WHOLE or within == top
                yield from (
                    f"{within}/{n}" for n in sorted(names) if takes_all or _LOADED.fullmatch(n)
                )

    def _require_tools(self) -> None:
        if not self.installed:
            raise UserError(
                f"toolchain '{self.name}' is the folder {self.prefix}, and there is no bin there. "
                "Build it, or mend 'path' in the manifest; it starts from the project's root."
            )

    @cached_property
    def _contents(self) -> str:
        memory = home() / "local" / f"{digest_of(str(self.prefix))[:16]}.json"
        with contextlib.suppress(OSError):
            memory.parent.mkdir(parents=True, exist_ok=True)
        digests = Digests(memory)
        try:
            contents = {name: digests.of(self.prefix / name) for name in self.files()}
        except OSError as error:
            raise UserError(f"cannot read toolchain '{self.name}': {error}") from None
        digests.save()
        return digest_of(contents)

    @cached_property
    def _told_version(self) -> str | None:
        """Remembered, as starting mlir-opt would take much of a build with nothing to do."""
        memory = home() / "local" / f"{self._contents[:16]}.version"
        with contextlib.suppress(OSError):
            return memory.read_text()
        try:
            version = told_version(self.prefix, self._environment_at(self.prefix))
        except UserError as error:
            raise UserError(f"toolchain '{self.name}' in {self.prefix}: {error}") from None
        if version:
            with contextlib.suppress(OSError), replacing(memory) as partial:
                partial.write_text(version)
        return version
