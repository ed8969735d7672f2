"""Where the things that belong to one toolchain are, under the home folder."""

from pathlib import Path
from typing import NamedTuple

from scons_mlir.system.home import home


class Places(NamedTuple):
    #: The toolchain's name, a dash, and the start of its digest.
    key: str

    @classmethod
    def of(cls, name: str, digest: str) -> "Places":
        return cls(f"{name}-{digest[:16]}")

    @property
    def prefix(self) -> Path:
        return home() / "toolchains" / self.key

    @property
    def lock(self) -> Path:
        return self.prefix.with_name(f".{self.key}.lock")

    @property
    def scratch(self) -> Path:
        """Always the same folder, so that the next installer clears up after a killed one."""
        return self.prefix.with_name(f".{self.key}.partial")

    @property
    def downloads(self) -> Path:
        return home() / "downloads" / self.key

    @property
    def build(self) -> Path:
        return home() / "builds" / self.key

    @property
    def log(self) -> Path:
        return home() / "logs" / f"{self.key}.log"

    @property
    def record(self) -> Path:
        return home() / "records" / f"{self.key}.json"
