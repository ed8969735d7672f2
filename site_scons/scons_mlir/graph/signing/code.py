"""The source of the Python code that a stage runs."""

import contextlib
import functools
import hashlib
import os
import re
import sys
import time
import types
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import SCons.Script

from scons_mlir.graph.project import project
from scons_mlir.system import shipped
from scons_mlir.system.digests import identity
from scons_mlir.system.shipped import PACKAGE, is_library_file

#: Every build scans most of the package, and a pattern that starts with a word is 15 times as fast.
_FROM = re.compile(r"from ([\w.]+) import (\([^)]*\)|[^;\n]*)")
_IMPORT = re.compile(r"import (?<![\w.] import )([\w., ]+)")
_NAME, _MEMBER = re.compile(r"[\w.]+"), re.compile(r"\w+|\*")
#: These say where and when a stage runs, or word its errors, and cannot change its output.
_UNSIGNED = re.compile(r"scons_mlir\.(toolchain|graph|job|stage|errors|system)(\.|$)")
_OUR_NAME = PACKAGE.name


class Source(NamedTuple):
    text: bytes
    digest: str
    #: False if it was edited after the build began, so that Python may be running another text.
    is_loaded: bool
    identity: list[int] | None


@functools.cache
def read_source(file: Path) -> Source:
    before = identity(file)
    text = file.read_bytes()
    # A time in the future is from another machine's clock.
    is_loaded = not SCons.Script.start_time <= file.stat().st_ctime <= time.time()
    if not shipped.is_ours(file) and file.suffix == ".py":
        is_loaded &= _bytecode_is_current(file, text)
    return Source(text, hashlib.sha256(text).hexdigest(), is_loaded, before)


@functools.cache
def with_imports(file: Path) -> frozenset[Path]:
    """The file, and all the files of ours or of the project's that it leads to."""
    files, found = {file}, {file}
    while found:
        found = set().union(*map(_imports_of, found)) - files
        files |= found
    return frozenset(files)


def imports_in(text: str, folder: Path) -> frozenset[Path]:
    return _files_imported(text, lambda name: _find_module(name, folder))


@functools.cache
def file_of(module: types.ModuleType | None) -> Path | None:
    """None for an installed library, which is signed as a whole."""
    file = getattr(module, "__file__", None)
    if not file or (is_library_file(file) and not file.startswith(f"{PACKAGE}/")):
        return None
    return Path(file)


@functools.cache
def is_users(module: types.ModuleType | None) -> bool:
    """A package without __init__.py has folders, but no file."""
    if file := file_of(module):
        return not file.is_relative_to(PACKAGE)
    folders = vars(module).get("__path__", ()) if module else ()
    return any(not is_library_file(f) and not Path(f).is_relative_to(PACKAGE) for f in folders)


@functools.cache
def is_users_file(file: Path) -> bool:
    """The shipped models are written as a user's are."""
    return not shipped.is_ours(file) or str(file).startswith(f"{shipped.MODELS}/")


def names_imported(text: str) -> set[str]:
    return {*(parent for parent, _ in _FROM.findall(text)), *_plain_imports(text)}


def text_of(code: types.CodeType) -> str:
    """A function's own text. inspect would give the same lines for two lambdas on one."""
    import ast

    text = read_source(Path(code.co_filename)).text.decode(errors="replace")
    with contextlib.suppress(SyntaxError):
        places = [
            (line, column)
            for line, _, column, end in code.co_positions()
            if line and column is not None and (column, end) != (0, 0)
        ]
        holders = [
            node
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Lambda | ast.FunctionDef)
            and getattr(node, "name", "<lambda>") == code.co_name
            and min(n.lineno for n in [node, *getattr(node, "decorator_list", [])])
            == code.co_firstlineno
        ]
        if len(holders) > 1:
            holders = [
                node
                for node in holders
                if all(
                    (node.lineno, node.col_offset) <= at <= (node.end_lineno, node.end_col_offset)
                    for at in places
                )
            ]
        if holders:
            return "\n".join(ast.get_source_segment(text, node) or text for node in holders)
    return text


def names_in(code: types.CodeType) -> Iterator[str]:
    """The globals that it reads. co_names would also give the `output` of `job.output`."""
    import dis

    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


@functools.cache
def _imports_of(file: Path) -> frozenset[Path]:
    text = read_source(file).text.decode(errors="replace")
    if is_users_file(file):
        return imports_in(text, file.parent)
    return _files_imported(text, _our_module)


def _files_imported(text: str, find: Callable[[str], Path | None]) -> frozenset[Path]:
    found: list[Path | None] = []
    for parent, members in _FROM.findall(text):
        joint = parent if parent.endswith(".") else f"{parent}."
        found += [find(joint + member) or find(parent) for member in _MEMBER.findall(members)]
    for name in _plain_imports(text):
        found.append(find(name))
        while "." in name and not name.startswith(f"{PACKAGE.name}."):  # a.b also gives a
            name = name.rpartition(".")[0]
            found.append(find(name))
    return frozenset(filter(None, found))


def _plain_imports(text: str) -> list[str]:
    names = _NAME.findall(" ".join(_IMPORT.findall(text)))
    return [name for name in names if all(name.split("."))]  # comments match too, dots and all


@functools.cache
def _our_module(name: str) -> Path | None:
    if not name.startswith(f"{_OUR_NAME}.") or _UNSIGNED.match(name):
        return None
    parent, _, last = name.rpartition(".")
    folder, names = _our_folder(parent)
    if f"{last}.py" in names:
        return folder / f"{last}.py"
    if last in names and "__init__.py" in _our_folder(name)[1]:
        return folder / last / "__init__.py"
    return None


@functools.cache
def _our_folder(package: str) -> tuple[Path, Collection[str]]:
    """With the names in it, which spare a look for each name that is imported from it."""
    parent, _, last = package.rpartition(".")
    above, names = _our_folder(parent) if parent else (PACKAGE.parent, [last])
    if last in names:
        with contextlib.suppress(NotADirectoryError, FileNotFoundError):
            return above / last, {each.name for each in os.scandir(above / last)}
    return above, ()


@functools.cache
def _find_module(name: str, beside: Path) -> Path | None:
    if name.partition(".")[0] == PACKAGE.name:
        return _our_module(name)
    dots = len(name) - len(name.lstrip("."))
    if dots:
        roots = [[beside, *beside.parents][dots - 1]]
    else:
        roots = [beside, beside.parent, project().root, project().root / "site_scons"]
        roots += [project().root / path for path in sys.path if not is_library_file(path)]
    for root in roots:
        stem = root.joinpath(*name.lstrip(".").split("."))
        for file in (stem.with_suffix(".py"), stem / "__init__.py"):
            if file.is_file():
                return file
    return file_of(sys.modules.get(name))


def _bytecode_is_current(file: Path, text: bytes) -> bool:
    """Python trusts a .pyc by size and whole seconds, and so misses a quick edit.

    This turns the file's .pyc into the kind that Python checks by content from then on.
    """
    import importlib.util
    import marshal

    compiled = Path(importlib.util.cache_from_source(str(file)))
    try:
        stored = compiled.read_bytes()
        status = file.stat()
        numbers = (0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size)
        if stored[4:16] != b"".join(number.to_bytes(4, "little") for number in numbers):
            return True  # it is of that kind, or Python has seen that it is old
        is_current = marshal.loads(stored[16:]) == compile(text, file, "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError, EOFError):
        return True
    import py_compile

    with contextlib.suppress(OSError):
        py_compile.compile(str(file), invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)
    return bool(is_current)
