"""toolchains.toml: what a project asks for."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from scons_mlir.errors import UserError, require_format, suggestion

MANIFEST = "toolchains.toml"
FORMAT = 1
#: Names become parts of paths and addresses.
PLAIN_NAME = re.compile(r"\w[\w.+!-]*", re.ASCII)
#: Starts an 'archive' that is found where pip would find it.
FROM_PYPI = "pypi:"
#: A link to this repository's own pins. A wheel holds the files themselves.
DEFAULT_PINS = Path(__file__).with_name("default_pins")

_STRING, _LIST, _TABLE = "a string", "a list of strings", "a table of strings"
_FLAG, _SETTINGS = "true or false", "a table"
_KEYS = {
    **dict.fromkeys(["title", "version", "channel"], _STRING),
    **dict.fromkeys(["archive", "sha256", "git", "commit", "path"], _STRING),
    **dict.fromkeys(["packages", "skip", "keep", "drop"], _LIST),
    **dict.fromkeys(["dependencies", "wheels", "links", "environment"], _TABLE),
    "build": _SETTINGS,
}
_BUILD_KEYS = {
    **dict.fromkeys(["preset", "folder"], _STRING),
    **dict.fromkeys(["patches", "targets"], _LIST),
    **dict.fromkeys(["cuda_runner", "python_bindings"], _FLAG),
    "options": _SETTINGS,
}
_FOR_ALL = ("title", "version", "environment")
_LAYOUT = ("keep", "drop", "links")
#: By the key that says where a toolchain comes from: the other keys that it needs, and may have.
_ORIGINS = {
    "packages": (["version"], ["channel", "dependencies", "wheels", "skip", *_LAYOUT]),
    "archive": (["version", "sha256"], ["build", *_LAYOUT]),
    "git": (["version", "commit", "build"], [*_LAYOUT]),
    "path": ([], []),
}
_EXACT = re.compile(r"\s*(?:==)?\s*(\d+(?:\.\d+)*)\s*")


class Request(NamedTuple):
    """What decides a toolchain's packages. The lock keeps a copy, to notice a change."""

    channel: str
    version: str
    #: All at `version`. The first one's version is the toolchain's.
    packages: list[str]
    dependencies: dict[str, str]
    skip: list[str]
    wheels: dict[str, str]


class Archive(NamedTuple):
    url: str
    sha256: str


class Commit(NamedTuple):
    repository: str
    commit: str


class Build(NamedTuple):
    """How CMake makes a toolchain of its source."""

    preset: str | None
    #: Where the top CMakeLists.txt is, within the source.
    folder: str
    patches: list[Path]
    options: dict[str, str]
    targets: list[str]
    cuda_runner: bool
    python_bindings: bool


class Layout(NamedTuple):
    """What is made of a toolchain's files."""

    keep: list[str]
    drop: list[str]
    links: dict[str, str]
    environment: dict[str, str]


class Entry(NamedTuple):
    title: str
    #: A specifier for packages and folders, and the version itself for the rest.
    version: str
    origin: Request | Archive | Commit | Path
    build: Build | None
    layout: Layout


def read_manifest(path: Path) -> dict[str, Entry]:
    """An entry with the name of one of ours takes from that what it leaves out."""
    ours = DEFAULT_PINS / MANIFEST
    shipped = {} if path.resolve() == ours.resolve() else _tables(ours)
    entries = {}
    for name, table in _tables(path).items():
        try:
            entries[name] = _entry(name, _completed(name, table, shipped), path.parent.parent)
        except UserError as error:
            raise UserError(f"{path}: toolchain '{name}': {error}") from None
    return entries


def fill_in_version(text: str, version: str) -> str:
    major, minor, *_ = [*version.split("."), "0"]
    return text.replace("{major}", major).replace("{minor}", minor)


def is_inside(relative_path: str) -> bool:
    path = PurePosixPath(relative_path)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def _tables(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not valid TOML: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    if type(found := document.get("format", FORMAT)) is not int:
        raise UserError(f"{path}: write `format = {FORMAT}`, a whole number without quotes")
    require_format(path, found, FORMAT)
    try:
        _check_known(document, ["format", "toolchain"])
        _check_present(document, ["format"])
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    tables = document.get("toolchain", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise UserError(f"{path}: write each toolchain as a table, [toolchain.NAME]")
    return tables


def _completed(name: str, table: dict[str, Any], shipped: Mapping[str, Any]) -> dict[str, Any]:
    _check_types(table, _KEYS)
    if name not in shipped and name.lower() in shipped:  # or ours would be used without a word
        raise UserError(f"to replace the toolchain '{name.lower()}', write its name in that way")
    if "packages" in table:
        return table
    ours: dict[str, Any] = shipped.get(name, {})
    if _ORIGINS.keys() & table.keys():
        return {key: ours[key] for key in ("title", "environment") if key in ours} | table
    if not ours:
        hint = f" Or name one of ours to change it. {suggestion(name, shipped)}" if shipped else ""
        raise UserError(
            f"say where it comes from with 'packages', 'archive', 'git' or 'path'.{hint}"
        )
    return ours | table


def _entry(name: str, table: Mapping[str, Any], root: Path) -> Entry:
    kind, *others = (key for key in _ORIGINS if key in table)
    if others:
        raise UserError(f"it has both '{kind}' and '{others[0]}'. Keep one of them.")
    required, optional = _ORIGINS[kind]
    _check_present(table, required)
    for key in table:
        if key not in (kind, *required, *optional, *_FOR_ALL):
            raise UserError(f"'{key}' does not go with '{kind}'. Remove it.")
        if key in (kind, "version", "keep") and not table[key]:
            raise UserError(f"'{key}' is empty")
    _check_plain([name])
    layout = Layout(
        keep=table.get("keep", ["**"]),
        drop=table.get("drop", []),
        links=table.get("links", {}),
        environment=table.get("environment", {}),
    )
    for link in layout.links:
        if not is_inside(link):
            raise UserError(f"the link '{link}' is outside the toolchain's folder")
    for variable in layout.environment:
        if not variable or "=" in variable:
            raise UserError(f"'{variable}' cannot be the name of a variable")
    version = table.get("version", "")
    if kind in ("archive", "git"):
        if not (exact := _EXACT.fullmatch(version)):
            raise UserError(f"'{version}' is not the one version that it holds, such as '==21.1.8'")
        version = exact[1]
    build = _build(table["build"], root) if "build" in table else None
    title = table.get("title", table.get("packages", [name])[0])
    return Entry(title, version, _origin(table, root), build, layout)


def _origin(table: Mapping[str, Any], root: Path) -> Request | Archive | Commit | Path:
    if "path" in table:
        return _path(table["path"], root)
    if "archive" in table:
        url = table["archive"]
        if url.startswith(FROM_PYPI):
            project, _, file = url.removeprefix(FROM_PYPI).partition("/")
            if not (PLAIN_NAME.fullmatch(project) and PLAIN_NAME.fullmatch(file)):
                raise UserError(f"write a file of pip's index as '{FROM_PYPI}PROJECT/FILE'")
        elif "://" not in url:
            url = _path(url, root).absolute().as_uri()
        elif not url.lower().startswith(("https://", "http://", "file://")):
            raise UserError("'archive' must be a path, or start with https:// or http://")
        try:
            urlsplit(url)
        except ValueError as error:
            raise UserError(f"'archive' is not an address: {error}") from None
        return Archive(url, _hexadecimal(table, "sha256", 64, "what `sha256sum` prints"))
    if "git" in table:
        repository = table["git"] if ":" in table["git"] else str(_path(table["git"], root))
        meaning = "what `git rev-parse` prints; a tag or a branch may move"
        return Commit(repository, _hexadecimal(table, "commit", 40, meaning))
    request = Request(
        channel=table.get("channel", "conda-forge"),
        version=table["version"],
        packages=table["packages"],
        dependencies=table.get("dependencies", {}),
        skip=table.get("skip", []),
        wheels=table.get("wheels", {}),
    )
    first, *others = request.packages
    _check_plain([request.channel, first, *request.wheels])
    _check_plain([fill_in_version(name, "0") for name in (*others, *request.dependencies)])
    return request


def _build(table: Mapping[str, Any], root: Path) -> Build:
    _check_types(table, _BUILD_KEYS)
    if (preset := table.get("preset")) not in (None, "llvm"):
        raise UserError(f"there is no preset '{preset}'. {suggestion(preset, ['llvm'])}")
    for key in ("cuda_runner", "python_bindings"):
        if table.get(key) and not preset:
            raise UserError(f"'{key}' needs preset = \"llvm\"")
    folder = table.get("folder", "llvm" if preset else ".")
    if folder != "." and not is_inside(folder):
        raise UserError(f"the folder '{folder}' is outside the source")
    _check_plain(table.get("targets", []))
    return Build(
        preset=preset,
        folder=folder,
        patches=[_path(patch, root) for patch in table.get("patches", [])],
        options={name: _option(name, value) for name, value in table.get("options", {}).items()},
        targets=table.get("targets", []),
        cuda_runner=table.get("cuda_runner", False),
        python_bindings=table.get("python_bindings", False),
    )


def _option(name: str, value: object) -> str:
    if not PLAIN_NAME.fullmatch(name):
        raise UserError(f"write the option '{name}' as the CMake variable's name alone")
    if name == "CMAKE_INSTALL_PREFIX":
        raise UserError(f"remove the option '{name}': a toolchain is installed into the store")
    if not (isinstance(value, int) or _is_a(_STRING, value)):
        raise UserError(f"the option '{name}' must be a string, a whole number, true or false")
    return ("OFF", "ON")[value] if isinstance(value, bool) else str(value)


def _path(text: str, root: Path) -> Path:
    try:
        return root / Path(text).expanduser()
    except RuntimeError:
        raise UserError(f"'{text}' starts in the home of a user who is not known here") from None


def _hexadecimal(table: Mapping[str, Any], key: str, length: int, meaning: str) -> str:
    digits: str = table[key].strip().lower()
    if len(digits) != length or not re.fullmatch("[0-9a-f]+", digits):
        raise UserError(f"'{key}' must be {length} hexadecimal digits: {meaning}")
    return digits


def _check_plain(words: Collection[str]) -> None:
    for word in words:
        if not PLAIN_NAME.fullmatch(word):
            raise UserError(f"'{word}' is not a plain name (letters, digits, . _ + -)")


def _check_known(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise UserError(f"unknown key '{key}'. {suggestion(key, known)}")


def _check_present(table: Mapping[str, Any], required: Collection[str]) -> None:
    for key in required:
        if key not in table:
            raise UserError(f"the key '{key}' is missing")


def _check_types(table: Mapping[str, Any], kinds: Mapping[str, str]) -> None:
    _check_known(table, kinds)
    for key, value in table.items():
        if not _is_a(kinds[key], value):
            raise UserError(f"'{key}' must be {kinds[key]}")


def _is_a(kind: str, value: Any) -> bool:
    if kind == _LIST:
        return isinstance(value, list) and all(_is_a(_STRING, item) for item in value)
    if kind == _TABLE:
        return isinstance(value, dict) and _is_a(_LIST, [*value, *value.values()])
    if kind == _STRING:
        return isinstance(value, str) and "\0" not in value
    return isinstance(value, bool if kind == _FLAG else dict)
