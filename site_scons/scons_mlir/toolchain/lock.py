"""toolchains.lock: the exact files that answer the manifest. It names no host."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.errors import UserError, require_format
from scons_mlir.system.files import replacing
from scons_mlir.toolchain.manifest import PLAIN_NAME, Request

LOCK = "toolchains.lock"
FORMAT = 1  # JSON, which Python reads many times faster than TOML
RUN_LOCK = "run `scons-mlir toolchain lock`"

#: The channel of a wheel. Its subdir is its project's name.
PYPI = "pypi"

_FILE_NAME = re.compile(r"(.+)-([^-]+)-[^-]+\.(?:conda|tar\.bz2|whl)")
_SHA256 = re.compile("[0-9a-f]{64}")


class Package(NamedTuple):
    channel: str
    subdir: str
    file: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.file.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.file.rsplit("-", 2)[1]


class Pin(NamedTuple):
    version: str
    request: Request
    packages: list[Package]
    #: The checksum that the lock had beside it, if any.
    checksum: str | None = None

    def signed(self) -> "Pin":
        text = json.dumps([self.version, self.request, self.packages], sort_keys=True)
        return self._replace(checksum=hashlib.sha256(text.encode()).hexdigest())


def is_sound(pin: Pin, trusted: Collection[Pin]) -> bool:
    """Whether it is as the solver made it."""
    return pin == pin.signed() or pin.signed() in trusted


def python_release(packages: Iterable[Package]) -> str | None:
    """Such as 3.11, if Python is among the packages."""
    versions = (package.version for package in packages if package.name == "python")
    return next((".".join(version.split(".")[:2]) for version in versions), None)


def read_lock(path: Path) -> dict[str, Pin]:
    """The pins by name; none if there is no lock."""
    try:
        document = json.loads(path.read_bytes())
        require_format(path, document["format"], FORMAT)
        return {name: _pin(fields) for name, fields in document["toolchains"].items()}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged ({error}). "
            f"Restore it from version control, or delete it and {RUN_LOCK}."
        ) from None


def _pin(fields: Mapping[str, Any]) -> Pin:
    request = Request(**{"wheels": {}} | fields["request"])
    packages = list(map(_package, fields["packages"]))
    return Pin(str(fields["version"]), request, packages, fields.get("checksum"))


def _package(fields: Mapping[str, Any]) -> Package:
    package = Package(**fields)
    if not (
        all(map(PLAIN_NAME.fullmatch, (package.channel, package.subdir, package.file)))
        and _FILE_NAME.fullmatch(package.file)
        and isinstance(package.size, int)
        and _SHA256.fullmatch(package.sha256)
    ):
        raise ValueError(f"bad entry for {package.file}")
    return package


def write_lock(path: Path, pins: Mapping[str, Pin]) -> None:
    toolchains = ",\n".join(_format_pin(name, pin) for name, pin in sorted(pins.items()))
    try:
        with replacing(path) as partial:
            partial.write_text(f'{{"format": {FORMAT}, "toolchains": {{\n{toolchains}\n}}}}\n')
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def _format_pin(name: str, pin: Pin) -> str:
    """One package to a line, so that a diff shows which ones moved."""
    packages = ",\n".join(f"      {json.dumps(package._asdict())}" for package in pin.packages)
    request = {key: each for key, each in pin.request._asdict().items() if each or key != "wheels"}
    return (
        f'  "{name}": {{\n'
        f'    "version": {json.dumps(pin.version)},\n'
        f'    "checksum": {json.dumps(pin.checksum)},\n'
        f'    "request": {json.dumps(request)},\n'
        f'    "packages": [\n{packages}\n    ]\n'
        "  }"
    )
