"""A channel's list of packages, fetched with our client so that proxies and certificates hold."""

import hashlib
from functools import partial
from http import HTTPStatus
from pathlib import Path

import rattler

from scons_mlir.errors import UserError
from scons_mlir.system.files import replacing
from scons_mlir.system.home import home
from scons_mlir.toolchain.archive import zstd
from scons_mlir.toolchain.download import Address, chunks, request, retrying
from scons_mlir.toolchain.mirror import MIRROR, channel_url, without_password
from scons_mlir.toolchain.offline import is_offline

_SUBDIRS = ("linux-64", "noarch")
_ADVICE = f"{MIRROR} chooses another mirror."
#: The reply's header that tells a version of a file, and the request's that asks for a later one.
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def read_channel(channel: str) -> list[rattler.SparseRepoData]:
    if is_offline():
        raise UserError(f"it needs the list of {channel}'s packages, and this run is offline")
    url = channel_url(channel)
    files = {subdir: _refresh(f"{url}/{subdir}") for subdir in _SUBDIRS}
    if not any(files.values()):
        raise UserError(f"there is no channel at {without_password(url)}. {_ADVICE}")
    lists = []
    for subdir, file in files.items():
        if file:
            try:
                lists.append(rattler.SparseRepoData(rattler.Channel(channel), subdir, file))
            except OSError as error:
                file.unlink()
                raise UserError(
                    f"{channel}'s list of packages is damaged ({error}). {_ADVICE}"
                ) from None
    return lists


def _refresh(url: str) -> Path | None:
    """The cached copy, brought up to date. None if the server has no such folder."""
    file = home() / "repodata" / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.json"
    for name in ("repodata.json.zst", "repodata.json"):
        address = Address(f"{url}/{name}", _ADVICE)
        if retrying(address, partial(_fetch, address, file)):
            return file
    return None


def _fetch(address: Address, file: Path) -> bool:
    validator = file.with_suffix(".validator")
    headers = {}
    if file.exists() and validator.exists():
        header, _, value = validator.read_text().partition(": ")
        headers = {header: value}
    with request(address, headers, HTTPStatus.NOT_MODIFIED, HTTPStatus.NOT_FOUND) as response:
        if response.status_code != HTTPStatus.OK:
            return response.status_code == HTTPStatus.NOT_MODIFIED
        body = b"".join(chunks(response, decode=True))
    try:
        text = zstd.decompress(body) if address.url.endswith(".zst") else body
    except zstd.ZstdError as error:
        raise UserError(f"it is damaged ({error})") from None
    validator.unlink(missing_ok=True)
    with replacing(file) as written:
        written.write_bytes(text)
    if header := next(filter(response.headers.get, _VALIDATORS), ""):
        with replacing(validator) as written:
            written.write_text(f"{_VALIDATORS[header]}: {response.headers[header]}")
    return True
