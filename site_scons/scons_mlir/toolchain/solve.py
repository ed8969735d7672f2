"""Turning a manifest into a lock."""

import asyncio
import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError

from scons_mlir.errors import UserError, suggestion
from scons_mlir.system.home import home
from scons_mlir.toolchain.lock import LOCK, PYPI, Package, Pin, is_sound, read_lock, write_lock
from scons_mlir.toolchain.manifest import (
    DEFAULT_PINS,
    MANIFEST,
    Request,
    fill_in_version,
    read_manifest,
)
from scons_mlir.toolchain.repodata import read_channel
from scons_mlir.toolchain.versions import fits, parse_specifier

#: An old system and not this one, so that the lock serves every machine.
SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}

_Channel = list[rattler.SparseRepoData]


def update_lock(folder: Path, upgrade: Collection[str] = (), write: bool = True) -> dict[str, Pin]:
    """Solves what has changed in the manifest, and `upgrade`. Returns the pins that moved."""
    entries = read_manifest(folder / MANIFEST)
    requests = {n: e.origin for n, e in entries.items() if isinstance(e.origin, Request)}
    shipped = read_lock(DEFAULT_PINS / LOCK)
    for name in upgrade:
        if name in entries and name not in requests:
            raise UserError(f"toolchain '{name}' has no packages to upgrade. Edit the manifest.")
        if name in shipped and name not in requests:
            raise UserError(
                f"toolchain '{name}' has the pin that ships with scons-mlir. To pin your own, "
                f"add the line [toolchain.{name}] to {folder / MANIFEST}."
            )
        if name not in requests:
            raise UserError(f"there is no toolchain '{name}'. {suggestion(name, entries)}")
    before = read_lock(folder / LOCK)
    channels = functools.cache(read_channel)
    after = {}
    for name, request in requests.items():
        try:
            if name in upgrade:
                after[name] = _solve(request, channels(request.channel), [])
            elif name in before and not is_sound(before[name], shipped.values()):
                preferred = before[name].packages
                after[name] = _solve(request, channels(request.channel), preferred, trust=False)
            else:
                earlier = _read_earlier(_earlier_file(folder, name, request)).get(name)
                after[name] = _keep_or_solve(
                    request, before.get(name), [earlier, shipped.get(name)], channels
                )
        except (InvalidMatchSpecError, SolverError, UserError, OSError) as error:
            raise UserError(f"cannot lock toolchain '{name}': {str(error).strip()}") from None
    moved = {n: pin for n, pin in after.items() if n not in before or pin != before[n].signed()}
    if not write:
        return moved
    for name, pin in before.items():
        if after.get(name) != pin.signed() and is_sound(pin, shipped.values()):
            with contextlib.suppress(UserError):  # it only saves work later
                write_lock(_earlier_file(folder, name, pin.request), {name: pin.signed()})
    if after != before or not (folder / LOCK).exists():
        write_lock(folder / LOCK, after)
    return moved


def _keep_or_solve(
    request: Request,
    current: Pin | None,
    known: Sequence[Pin | None],
    channels: Callable[[str], _Channel],
) -> Pin:
    """A version that is changed back gets the very files it had, so the cache still serves."""
    if current and current.request == request:
        return current.signed()
    if not current or not fits(current.version, request.version):
        for pin in filter(None, known):
            if pin.request == request:
                return pin.signed()
    start = next(filter(None, [current, *known]), None)
    return _solve(request, channels(request.channel), start.packages if start else [])


def _earlier_file(folder: Path, name: str, request: Request) -> Path:
    key = json.dumps([str(folder.resolve()), name, request], sort_keys=True)
    return home() / "earlier-pins" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def _read_earlier(file: Path) -> dict[str, Pin]:
    try:
        return read_lock(file)
    except UserError:
        return {}


def _solve(
    request: Request, channel: _Channel, preferred: Sequence[Package], trust: bool = True
) -> Pin:
    """Without `trust`, only the names of the `preferred` files are taken from them."""
    files = {package.file for package in preferred}
    locked = [
        record
        for package in preferred
        if package.channel != PYPI
        for record in _builds(channel, package.name)
        if record.file_name in files
    ]
    failures = []
    for specs in _attempts(request, channel, files):
        try:
            records = asyncio.run(_solve_specs(specs, channel, locked))
            break
        except SolverError as error:
            failures.append(error)
    else:
        raise failures[0]
    solved = {record.name.normalized: record for record in records}
    packages = [
        _package(record, request.channel)
        for name, record in sorted(solved.items())
        if not any(fnmatchcase(name, pattern) for pattern in request.skip)
    ]
    for name, specifier in request.wheels.items():
        from scons_mlir.toolchain.pypi import choose_wheel

        packages.append(choose_wheel(name, parse_specifier(specifier), packages, preferred, trust))
    return Pin(str(solved[request.packages[0].lower()].version), request, packages).signed()


def _attempts(request: Request, channel: _Channel, preferred: Collection[str]) -> list[list[str]]:
    """What to ask the solver for. Where names hold the version, one list for each, best first."""
    wanted = [(name, request.version) for name in request.packages]
    specs = [_match_spec(*each) for each in [*wanted, *request.dependencies.items()]]
    if not any("{" in spec for spec in specs):
        return [specs]
    first = request.packages[0]
    builds = _builds(channel, first)
    builds.sort(key=lambda build: (build.file_name in preferred, build.version), reverse=True)
    versions = list(dict.fromkeys(str(build.version) for build in builds))
    if not (fitting := [version for version in versions if fits(version, request.version)]):
        raise UserError(
            f"no version of {first} fits '{request.version}'. "
            f"{request.channel} has: {', '.join(versions) or 'none'}."
        )
    return [
        [
            f"{first} =={version}",
            *(fill_in_version(spec, version) for spec in specs),
            *(fill_in_version(f"{name} {{major}}.*", version) for name in request.packages),
        ]
        for version in fitting
    ]


def _builds(channel: _Channel, name: str) -> list[rattler.RepoDataRecord]:
    return [record for subdir in channel for record in subdir.load_records(name.lower())]


async def _solve_specs(
    specs: Sequence[str], channel: _Channel, locked: Sequence[rattler.RepoDataRecord]
) -> list[rattler.RepoDataRecord]:
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in SYSTEM.items()
    ]
    return await rattler.solve_with_sparse_repodata(
        specs, channel, locked_packages=locked, virtual_packages=system
    )


def _match_spec(name: str, specifier: str) -> str:
    """Conda's spelling of a Python version specifier."""
    clauses = sorted(map(str, parse_specifier(specifier)))
    spelled = [clause.removeprefix("==") if "*" in clause else clause for clause in clauses]
    return f"{name} {','.join(spelled) or '*'}"


def _package(record: rattler.RepoDataRecord, channel: str) -> Package:
    if record.sha256 is None or record.size is None:
        raise UserError(f"the channel gives no SHA-256 and size for {record.file_name}")
    return Package(channel, record.subdir, record.file_name, record.size, record.sha256.hex())
