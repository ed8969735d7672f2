"""A user's own `new`, completed with the pinned C++ compiler.

`new` also compiles and links the runtime, with a sysroot and libraries that no LLVM build has. So
stages get a folder of links: to the files of the toolchain `cxx`, and to the user's for the rest.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from scons_mlir.toolchain.places import Places
from scons_mlir.toolchain.toolchain import Toolchain, digest_of
from scons_mlir.toolchain.users import note_use

TRIPLE = "x86_64-conda-linux-gnu"
SYSROOT = f"{TRIPLE}/sysroot"


class WithCxx(Toolchain):
    def __init__(self, own: Toolchain, root: Path, find: Callable[[str], Toolchain]) -> None:
        super().__init__(own.name, own.entry)
        self._own = own
        self._root = root
        self._find = find

    @property
    def version(self) -> str:
        return self._own.version

    @property
    def origin(self) -> str:
        return self._own.origin

    @property
    def prefix(self) -> Path:
        return self._own.prefix

    @property
    def installed(self) -> bool:
        return self._own.installed

    @property
    def members(self) -> list[Toolchain]:
        return [self._own, self._find("cxx")]

    @cached_property
    def digest(self) -> str:
        return digest_of([member.digest for member in self.members])

    @property
    def places(self) -> Places:
        return Places.of(self.name, digest_of(self.digest, [str(m.prefix) for m in self.members]))

    def install(self) -> Path:
        if ((own := self._own.install()) / SYSROOT).is_dir():  # such as a copy of our own `new`
            return own
        folders = [member.install() for member in self.members]
        note_use(self._root, f"{self.name}+cxx", self.places)
        if not self.places.prefix.is_dir():
            from scons_mlir.toolchain.store import install

            install(self.places, self.name, lambda whole: _link(folders, whole))
        return self.places.prefix

    def _environment_at(self, prefix: Path) -> dict[str, str]:
        """`{prefix}` is the user's folder: among the links, lib has the libLLVM of `cxx`."""
        variables = self._own.environment()
        if "PATH" not in self.entry.layout.environment:
            variables["PATH"] = str(prefix / "bin")
        return variables


def _link(folders: Sequence[Path], whole: Path) -> None:
    """Of two files with one name, the later folder's is taken."""
    files = {
        path.relative_to(folder): path
        for folder in folders
        for pattern in ("bin/*", "lib/*")
        for path in folder.glob(pattern)
    }
    files |= {Path(name): folders[-1] / name for name in ("include", TRIPLE)}
    for name, path in files.items():
        (whole / name).parent.mkdir(parents=True, exist_ok=True)
        (whole / name).symlink_to(path)
