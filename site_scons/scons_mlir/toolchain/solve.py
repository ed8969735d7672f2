"""Turning a manifest into a lock."""

import asyncio
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Final

import rattler
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from scons_mlir.errors import UserError, suggestion
from scons_mlir.home import home
from scons_mlir.toolchain.lock import LOCK, PYPI, Package, Pin, read_lock, write_lock
from scons_mlir.toolchain.manifest import MANIFEST, Request, read_manifest
from scons_mlir.toolchain.mirror import channel_url, without_password

SUBDIRS: Final = ("linux-64", "noarch")
#: An old system and not this one, so that the lock serves every machine.
SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


def update_lock(folder: Path, upgrade: Collection[str] = ()) -> dict[str, Pin]:
    """Solves what has changed in the manifest, and `upgrade`. Returns the pins that moved."""
    entries = read_manifest(folder / MANIFEST)
    for name in upgrade:
        if name not in entries:
            raise UserError(f"there is no toolchain '{name}'. {suggestion(name, entries)}")
    before = read_lock(folder / LOCK)
    after = {}
    for name, entry in entries.items():
        pin = None if name in upgrade else before.get(name)
        if pin is None or pin.request != entry.request:
            try:
                pin = asyncio.run(_solve(entry.request, pin.packages if pin else []))
            except (GatewayError, InvalidMatchSpecError, SolverError, UserError) as error:
                cause = without_password(str(error).strip())
                raise UserError(f"cannot lock toolchain '{name}': {cause}") from None
        after[name] = pin
    if after != before:
        write_lock(folder / LOCK, after)
    return {name: pin for name, pin in after.items() if pin != before.get(name)}


async def _solve(request: Request, preferred: Sequence[Package]) -> Pin:
    wanted = [(name, request.version) for name in request.packages]
    specs = [_match_spec(*each) for each in [*wanted, *request.dependencies.items()]]
    channels = [channel_url(request.channel)]
    gateway = rattler.Gateway(cache_dir=home() / "repodata")
    builds = await gateway.query(
        channels, SUBDIRS, [p.name for p in preferred if p.channel != PYPI], recursive=False
    )
    files = {package.file for package in preferred}
    records = await rattler.solve(
        channels,
        specs,
        gateway=gateway,
        platforms=SUBDIRS,
        locked_packages=[each for subdir in builds for each in subdir if each.file_name in files],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in SYSTEM.items()
        ],
    )
    solved = {record.name.normalized: record for record in records}
    packages = [
        _package(record, request.channel)
        for name, record in sorted(solved.items())
        if not any(fnmatchcase(name, pattern) for pattern in request.skip)
    ]
    for name, specifier in request.wheels.items():
        from scons_mlir.toolchain.pypi import choose_wheel

        packages.append(choose_wheel(name, SpecifierSet(specifier), packages))
    return Pin(str(solved[request.packages[0].lower()].version), request, packages)


def _match_spec(name: str, specifier: str) -> str:
    """Conda's spelling of a Python version specifier."""
    try:
        clauses = sorted(map(str, SpecifierSet(specifier)))
    except InvalidSpecifier:
        raise UserError(
            f"'{specifier}' is not a version specifier. Write one like '==21.1.8' or '>=20,<22'."
        ) from None
    spelled = [clause.removeprefix("==") if "*" in clause else clause for clause in clauses]
    return f"{name} {','.join(spelled) or '*'}"


def _package(record: rattler.RepoDataRecord, channel: str) -> Package:
    if record.sha256 is None or record.size is None:
        raise UserError(f"the channel gives no SHA-256 and size for {record.file_name}")
    return Package(channel, record.subdir, record.file_name, record.size, record.sha256.hex())
