"""toolchains.toml: what a project asks for."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from scons_mlir.errors import UserError, suggestion

MANIFEST = "toolchains.toml"
FORMAT = 1
#: Names become parts of paths and addresses.
PLAIN_NAME = re.compile(r"\w[\w.+!-]*", re.ASCII)

_KEYS: dict[str, type] = {
    "title": str,
    "channel": str,
    "version": str,
    "packages": list,
    "dependencies": dict,
    "wheels": dict,
    "skip": list,
    "keep": list,
    "drop": list,
    "links": dict,
    "environment": dict,
}
_KINDS: dict[type, str] = {str: "a string", list: "a list of strings", dict: "a table of strings"}


class Request(NamedTuple):
    """What decides a toolchain's packages. The lock keeps a copy, to notice a change."""

    channel: str
    version: str
    #: All at `version`. The first one's version is the toolchain's.
    packages: list[str]
    dependencies: dict[str, str]
    skip: list[str]
    wheels: dict[str, str]


class Layout(NamedTuple):
    """What is made of those packages."""

    keep: list[str]
    drop: list[str]
    links: dict[str, str]
    environment: dict[str, str]


class Entry(NamedTuple):
    title: str
    request: Request
    layout: Layout


def read_manifest(path: Path) -> dict[str, Entry]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    if document.get("format", FORMAT) != FORMAT:
        raise UserError(
            f"{path} has format {document['format']!r}, and this scons-mlir reads format {FORMAT}. "
            "Upgrade scons-mlir."
        )
    _check_keys(document, ["format", "toolchain"], ["format", "toolchain"], str(path))
    if not isinstance(document["toolchain"], dict):
        raise UserError(f"{path}: write each toolchain as a table, [toolchain.NAME]")
    return {
        name: _entry(name, table, f"{path}: toolchain '{name}'")
        for name, table in document["toolchain"].items()
    }


def _entry(name: str, table: Any, where: str) -> Entry:
    if not isinstance(table, dict):
        raise UserError(f"{where}: write each toolchain as a table, [toolchain.NAME]")
    _check_keys(table, _KEYS, ["version", "packages"], where)
    for key, value in table.items():
        if not _holds_strings(value, _KEYS[key]):
            raise UserError(f"{where}: '{key}' must be {_KINDS[_KEYS[key]]}")
    request = Request(
        channel=table.get("channel", "conda-forge"),
        version=table["version"],
        packages=table["packages"],
        dependencies=table.get("dependencies", {}),
        skip=table.get("skip", []),
        wheels=table.get("wheels", {}),
    )
    layout = Layout(
        keep=table.get("keep", ["**"]),
        drop=table.get("drop", []),
        links=table.get("links", {}),
        environment=table.get("environment", {}),
    )
    for key in ("version", "packages", "keep"):
        if key in table and not table[key]:
            raise UserError(f"{where}: '{key}' is empty")
    for word in (name, request.channel, *request.packages, *request.dependencies, *request.wheels):
        if not PLAIN_NAME.fullmatch(word):
            raise UserError(f"{where}: '{word}' is not a plain name (letters, digits, . _ + -)")
    for link in layout.links:
        if not is_inside(link):
            raise UserError(f"{where}: the link '{link}' is outside the toolchain's folder")
    return Entry(table.get("title", request.packages[0]), request, layout)


def is_inside(relative_path: str) -> bool:
    path = PurePosixPath(relative_path)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def _check_keys(
    table: Mapping[str, Any], known: Collection[str], required: Collection[str], where: str
) -> None:
    for key in table:
        if key not in known:
            raise UserError(f"{where}: unknown key '{key}'. {suggestion(key, known)}")
    for key in required:
        if key not in table:
            raise UserError(f"{where}: the key '{key}' is missing")


def _holds_strings(value: Any, kind: type) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return isinstance(value, kind) and all(isinstance(item, str) for item in items)
