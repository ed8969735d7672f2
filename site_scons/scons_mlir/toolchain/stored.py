"""The toolchains that are installed into the store: from packages, an archive or source."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scons_mlir.errors import UserError
from scons_mlir.system.files import sha256
from scons_mlir.toolchain.inventory import changed_tools
from scons_mlir.toolchain.llvm_preset import preset_options
from scons_mlir.toolchain.lock import Pin
from scons_mlir.toolchain.manifest import Archive, Build, Commit, Entry, fill_in_version
from scons_mlir.toolchain.places import Places
from scons_mlir.toolchain.toolchain import Toolchain, digest_of
from scons_mlir.toolchain.users import BUILD, note_use

if TYPE_CHECKING:
    from scons_mlir.toolchain.fetch import Part

#: Raise this when the same packages and layout begin to unpack to different files.
UNPACKING_VERSION = 1
#: And this when the same source begins to be built differently.
BUILDING_VERSION = 1


class Stored(Toolchain):
    def __init__(self, name: str, entry: Entry, root: Path) -> None:
        super().__init__(name, entry)
        self._root = root
        self._is_checked = False

    @property
    @abstractmethod
    def parts(self) -> Sequence[Part]:
        """The files to fetch."""

    @abstractmethod
    def assemble(self, whole: Path) -> None:
        """Makes the toolchain as the folder `whole`. What lies beside that is thrown away."""

    @property
    def helpers(self) -> list[Toolchain]:
        """The toolchains that make it."""
        return []

    @property
    def places(self) -> Places:
        return Places.of(self.name, self.digest)

    @property
    def prefix(self) -> Path:
        return self.places.prefix

    @property
    def label(self) -> str:
        return f"{self.name} ({self.description})"

    def install(self) -> Path:
        if not self._is_checked:
            note_use(self._root, self.name, self.places)
        if not self.installed:
            from scons_mlir.toolchain.store import install

            for helper in self.helpers:
                helper.install()
            install(self.places, self.label, self.assemble)
        elif not self._is_checked and (changed := changed_tools(self.places)):
            # Their output would go into the cache as that of the pinned tools.
            raise UserError(
                f"toolchain {self.label} is damaged: {self.prefix / changed[0]} is not as it was "
                f"installed. Run `scons-mlir toolchain verify --repair {self.name}`."
            )
        self._is_checked = True
        return self.prefix


class FromPackages(Stored):
    def __init__(self, name: str, entry: Entry, root: Path, pin: Pin) -> None:
        super().__init__(name, _with_version(entry, pin.version), root)
        self._pin = pin

    @property
    def version(self) -> str:
        return self._pin.version

    @property
    def origin(self) -> str:
        return f"packages of {self._pin.request.channel}"

    @property
    def parts(self) -> Sequence[Part]:
        return self._pin.packages

    @cached_property
    def digest(self) -> str:
        packages = [each.sha256 for each in self._pin.packages]
        return digest_of(UNPACKING_VERSION, packages, self.entry.layout)

    def assemble(self, whole: Path) -> None:
        from scons_mlir.toolchain.fetch import fetch_all
        from scons_mlir.toolchain.unpack import Unpacker

        unpacker = Unpacker(self.entry.layout, self._pin.packages)
        unpacked = fetch_all(
            self.parts,
            self.places.downloads,
            f"installing toolchain {self.label}",
            lambda file: unpacker.unpack(file, whole.with_name(f"{file.name}.files")),
        )
        unpacker.merge(unpacked, whole)


class FromArchive(Stored):
    def __init__(self, name: str, entry: Entry, root: Path, source: Archive | Commit) -> None:
        super().__init__(name, _with_version(entry, entry.version), root)
        self._source = source

    @property
    def version(self) -> str:
        return self.entry.version

    @property
    def origin(self) -> str:
        return "an archive"

    @property
    def parts(self) -> Sequence[Part]:
        return [self._source]

    @cached_property
    def digest(self) -> str:
        return digest_of(UNPACKING_VERSION, self._source[1], self.version, self.entry.layout)

    def assemble(self, whole: Path) -> None:
        self._extract(whole.with_name("extracted"))
        self._lay_out(whole.with_name("extracted"), whole)

    def _extract(self, folder: Path) -> None:
        from scons_mlir.toolchain.archive import extract
        from scons_mlir.toolchain.fetch import fetch_all

        doing = f"installing toolchain {self.label} from {self.origin}"
        (archive,) = fetch_all(self.parts, self.places.downloads, doing, Path)
        extract(archive, folder)

    def _lay_out(self, files: Path, whole: Path) -> None:
        from scons_mlir.toolchain.unpack import Unpacker
        from scons_mlir.toolchain.versions import fits, told_version

        unpacker = Unpacker(self.entry.layout)
        unpacker.merge([unpacker.choose(files)], whole)
        found = told_version(whole, self._environment_at(whole))
        if found and not fits(found, f"=={self.version}.*"):
            raise UserError(
                f"its tools say that their version is {found}. "
                f'Write version = "=={found}" in the manifest.'
            )


class FromSource(FromArchive):
    def __init__(
        self,
        name: str,
        entry: Entry,
        root: Path,
        source: Archive | Commit,
        build: Build,
        find: Callable[[str], Toolchain],
    ) -> None:
        super().__init__(name, entry, root, source)
        self._build = build
        self._find = find

    @property
    def origin(self) -> str:
        return "source"

    @property
    def helpers(self) -> list[Toolchain]:
        names = ["build", "cxx", *(["build-python"] if self._build.python_bindings else [])]
        helpers = list(map(self._find, names))
        for helper in helpers:
            if isinstance(helper, FromSource):
                raise UserError(f"toolchain '{helper.name}' builds others, so it must be prebuilt")
        return helpers

    @cached_property
    def digest(self) -> str:
        return digest_of(UNPACKING_VERSION, self._recipe, self.version, self.entry.layout)

    @cached_property
    def _recipe(self) -> str:
        """All that the build tree depends on. A slip in the rest costs no compiling."""
        build = self._build
        try:
            patches = list(map(sha256, build.patches))
        except OSError as error:
            raise UserError(
                f"toolchain '{self.name}': cannot read the patch {error.filename}: "
                f"{error.strerror}. Paths start from the project's root."
            ) from None
        tools = [helper.digest for helper in self.helpers]
        options = preset_options(build) | build.options
        return digest_of(
            BUILDING_VERSION, self._source[1], patches, build.folder, options, build.targets, tools
        )

    @property
    def build_places(self) -> Places:
        return Places.of(self.name, self._recipe)

    def install(self) -> Path:
        if not self.installed:  # so that `prune` spares an unfinished build
            note_use(self._root, self.name + BUILD, self.build_places)
        prefix = super().install()
        if self.build_places.build.exists():  # only now, so that no interruption loses the work
            from scons_mlir.toolchain.cmake import discard_tree

            discard_tree(self.build_places)
        return prefix

    def assemble(self, whole: Path) -> None:
        from scons_mlir.toolchain.cmake import building

        tools = {helper.name: helper.install() for helper in self.helpers}
        with building(self._build, self.build_places, self.label, tools) as cmake:
            cmake.prepare(self._extract)
            self._lay_out(cmake.install(whole.with_name("installed")), whole)


def _with_version(entry: Entry, version: str) -> Entry:
    def filled(text: str) -> str:
        return fill_in_version(text, version)

    layout = entry.layout._replace(
        keep=list(map(filled, entry.layout.keep)),
        drop=list(map(filled, entry.layout.drop)),
        links={filled(name): filled(target) for name, target in entry.layout.links.items()},
    )
    return entry._replace(layout=layout)
