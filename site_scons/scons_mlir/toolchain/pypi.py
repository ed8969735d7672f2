"""Finding wheels where the user's pip would."""

import ast
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    Link,
    ProjectPage,
    UnsupportedRepoVersionError,
)

from scons_mlir.errors import UserError
from scons_mlir.system.files import sha256
from scons_mlir.toolchain.download import Address, chunks, download, request, retrying
from scons_mlir.toolchain.lock import PYPI, Package, python_release

_ADVICE = "`pip config list` shows where wheels come from."
#: What a system with glibc 2.28 runs, best first.
_PLATFORMS = [f"manylinux_2_{minor}_x86_64" for minor in range(28, 4, -1)]
_PLATFORMS += [f"manylinux{year}_x86_64" for year in (2014, 2010, 1)]


def choose_wheel(
    name: str,
    specifier: SpecifierSet,
    beside: Sequence[Package],
    preferred: Sequence[Package],
    trust: bool,
) -> Package:
    """A preferred wheel that fits, or else the newest, for the Python among `beside`."""
    if not (python := python_release(beside)):
        raise UserError(f"the wheel '{name}' needs a Python: add `python` to 'dependencies'")
    project, supported = canonicalize_name(name), _supported_tags(python)
    for wheel in preferred if trust else ():
        if (wheel.channel, wheel.subdir) == (PYPI, project):
            rank = _rank(wheel.file, supported)
            if rank and specifier.contains(rank[0], prereleases=True):
                return wheel
    pip = _Pip()
    ranked = {
        rank: file
        for file in pip.files(project)
        if (rank := _rank(file.filename, supported))
        and not file.is_yanked
        and _allows(file.requires_python, python)
    }
    if not (versions := set(specifier.filter(rank[0] for rank in ranked))):
        raise UserError(f"there is no wheel of {name}{specifier} for Python {python}. {_ADVICE}")
    names = {wheel.file for wheel in preferred}
    fitting = (rank for rank in ranked if rank[0] in versions)
    file = ranked[max(fitting, key=lambda rank: (ranked[rank].filename in names, rank))]
    size, digest = file.size, file.digests.get("sha256")
    if size is None or digest is None:  # an index in HTML gives no sizes
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "wheel")
            download(pip.address(file.url), path, size, digest, lambda done: None)
            size, digest = path.stat().st_size, sha256(path)
    return Package(PYPI, project, file.filename, size, digest)


def wheel_address(wheel: Package) -> Address:
    pip = _Pip()
    for file in pip.files(canonicalize_name(wheel.subdir)):
        if file.filename == wheel.file and file.digests.get("sha256") in (None, wheel.sha256):
            return pip.address(file.url)
    raise UserError(f"no index has the pinned {wheel.file}. {_ADVICE}")


class _Pip:
    """pip's settings, from its files and its variables."""

    def __init__(self) -> None:
        command = [sys.executable, "-m", "pip", "config", "list"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise UserError(f"`pip config list` failed: {(done.stdout + done.stderr).strip()}")
        lines = [line.partition("=") for line in done.stdout.splitlines()]
        self._settings: dict[str, str] = {
            key.removeprefix(section): ast.literal_eval(value)
            for section in ("global.", "install.", ":env:.")
            for key, _, value in lines
            if key.startswith(section)
        }

    def address(self, url: str) -> Address:
        return Address(url, _ADVICE, self._settings.get("cert"), self._settings.get("proxy"))

    def files(self, project: str) -> Iterator[DistributionPackage]:
        pages = self._settings.get("find-links", "").split()
        if self._settings.get("no-index", "").lower() not in ("1", "true", "yes", "on"):
            indexes = [self._settings.get("index-url") or PYPI_SIMPLE_ENDPOINT]
            indexes += self._settings.get("extra-index-url", "").split()
            pages += [f"{index.rstrip('/')}/{project}/" for index in indexes]
        for page in pages:
            url = page if "://" in page else Path(page).expanduser().absolute().as_uri()
            for file in _listed(self.address(url), project):
                # A source package's file may have a - in its project's name.
                if canonicalize_name(re.split(r"-\d", file.filename)[0]) == project:
                    file.url = _with_login(file.url, url)
                    yield file


def _listed(page: Address, project: str) -> list[DistributionPackage]:
    if folder := page.local_path:
        if (index := folder / "index.html").is_file():
            return ProjectPage.from_html(project, index.read_bytes(), index.as_uri()).packages
        links = (Link(file.name, file.as_uri(), {}) for file in folder.glob("*.*"))
        return list(map(DistributionPackage.from_link, links))

    def attempt() -> list[DistributionPackage]:
        with request(page, {"Accept": ACCEPT_JSON_PREFERRED}, HTTPStatus.NOT_FOUND) as response:
            if response.status_code == HTTPStatus.NOT_FOUND:
                return []
            body = b"".join(chunks(response, decode=True))
        try:
            if "json" in response.headers.get("Content-Type", ""):
                return ProjectPage.from_json_data(json.loads(body), response.url).packages
            return ProjectPage.from_html(project, body, response.url).packages
        except (ValueError, UnsupportedRepoVersionError):
            raise UserError("it is not a package index's page") from None

    return retrying(page, attempt)


def _with_login(url: str, index: str) -> str:
    """An index's login serves for the files on the same host, and for no others."""
    file, page = urlsplit(url), urlsplit(index)
    if (file.scheme, file.netloc) == (page.scheme, page.netloc.rpartition("@")[2]):
        return file._replace(netloc=page.netloc).geturl()
    return url


def _supported_tags(python: str) -> list[tags.Tag]:
    release, abi = tuple(map(int, python.split("."))), "cp" + python.replace(".", "")
    return [
        *tags.cpython_tags(release, [abi], _PLATFORMS),
        *tags.compatible_tags(release, abi, _PLATFORMS),
    ]


def _rank(file: str, supported: list[tags.Tag]) -> tuple[Version, int, object] | None:
    """Higher is better. None for what cannot be installed."""
    try:
        _, version, build, its_tags = parse_wheel_filename(file)
    except InvalidWheelFilename:
        return None
    fits = [-supported.index(tag) for tag in its_tags if tag in supported]
    return (version, max(fits), build) if fits else None


def _allows(requires_python: str | None, python: str) -> bool:
    try:
        return f"{python}.99" in SpecifierSet(requires_python or "")
    except InvalidSpecifier:  # pip ignores these too
        return True
