"""The signature of an installed package, from what its installer recorded."""

import contextlib
import functools
import hashlib
import re
import sys
from pathlib import Path

from scons_mlir.system.shipped import PACKAGE, site_folders

_UNSIGNED = {*sys.stdlib_module_names, "SCons", PACKAGE.name}
_REQUIRED = re.compile(rb"^Requires-Dist: ([\w.-]+)(?!.*extra ==)", re.MULTILINE)


@functools.cache
def digest_of_package(name: str) -> str | None:
    """Of its files, and the versions of what it requires. None if no such package is installed.

    importlib.metadata would take longer than a build with nothing to do.
    """
    sites = map(Path, () if name in _UNSIGNED else site_folders())
    if not any((site / name).exists() or any(site.glob(f"{name}.*")) for site in sites):
        return None
    line = re.compile(rb"^%b[/.][^,]*,sha256=[^,]*" % re.escape(name.encode()), re.MULTILINE)
    installed = _installed()
    likely = [own] if (own := installed.get(_normalized(name))) else installed.values()
    records = {each: line.findall(_read(each / "RECORD")) for each in likely}
    required = [each for each, lines in records.items() if lines]
    for each in required:
        names = (
            _normalized(found.decode()) for found in _REQUIRED.findall(_read(each / "METADATA"))
        )
        required += {installed[n] for n in names if n in installed} - {*required}
    parts = [*(each.name.encode() for each in required), *(n for f in records.values() for n in f)]
    return hashlib.sha256(b"\n".join(sorted(parts))).hexdigest()


@functools.cache
def _installed() -> dict[str, Path]:
    """The folder of each distribution's records, by its name."""
    folders = (each for site in reversed(site_folders()) for each in Path(site).glob("*.dist-info"))
    return {_normalized(each.name.partition("-")[0]): each for each in folders}


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _read(file: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError):
        return file.read_bytes()
    return b""
