"""What a stage does, as text that is the same in every folder and under every Python.

SCons signs a Python action by its bytecode, which differs between versions and leaves out the
helpers that it calls. Here code is signed by its source and by the source of what it imports.
"""

import functools
import hashlib
import json
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scons_mlir.graph.project import project
from scons_mlir.stage import Stage

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(
    r"^[ \t]*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w., ]+))", re.MULTILINE
)
#: Imports that are not followed. These say where and when a stage runs, or are signed on their own.
_UNSIGNED = ("scons_mlir.toolchain", "scons_mlir.graph", "scons_mlir.job")


def sign(stage: Stage) -> dict[str, str]:
    """One digest for each aspect, so that a change can be named. The stage's name is none."""
    runs_it = [
        _PACKAGE / "job.py",
        _module_digest(_PACKAGE / "ir/__init__.py") if any(map(callable, stage.passes)) else None,
    ]
    aspects = {
        "passes": [step if isinstance(step, str) else "python" for step in stage.passes],
        "command": [stage.tool, stage.arguments],
        "code": [runs_it, stage.passes, stage.function, stage.removes],
        "files": stage.files,
    }
    signed = {name: digest_of(_describe(value, ())) for name, value in aspects.items()}
    for name in filter(None, (stage.toolchain, *stage.needs)):
        signed[f"toolchain {name}"] = project().toolchains[name].digest
    return signed


def digest_of(description: object) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


def _describe(thing: Any, within: tuple[int, ...]) -> object:
    if thing is None or isinstance(thing, str | int | float):
        return thing
    if id(thing) in within:
        return "itself"
    inner = functools.partial(_describe, within=(*within, id(thing)))
    if isinstance(thing, Path):
        return project().digests.of(thing) or str(project().short(thing))
    if isinstance(thing, Mapping):
        return [[inner(key), inner(value)] for key, value in thing.items()]
    if isinstance(thing, list | tuple):
        return [inner(item) for item in thing]
    if isinstance(thing, set | frozenset):
        return sorted(json.dumps(inner(item)) for item in thing)
    if isinstance(thing, functools.partial):
        return inner([thing.func, thing.args, thing.keywords])
    if isinstance(thing, types.MethodType):
        return inner([thing.__func__, thing.__self__])
    if isinstance(thing, types.ModuleType):
        return [thing.__name__, _source_digest(thing)]
    if isinstance(thing, types.FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return inner([_code_of(thing), cells, thing.__defaults__, thing.__kwdefaults__])
    if isinstance(thing, type):
        return inner(_members_of(thing))
    if hasattr(thing, "__dict__") and not _is_library(sys.modules.get(type(thing).__module__)):
        return inner([type(thing), vars(thing)])
    return re.sub(r" at 0x\w+", "", repr(thing))


def _code_of(function: types.FunctionType) -> object:
    module = sys.modules.get(function.__module__)
    if module and vars(module) is function.__globals__:
        return [function.__qualname__, _source_digest(module)]
    # It is in an SConscript, whose other lines must not matter.
    import inspect

    names = sorted(set(_names_in(function.__code__)) & function.__globals__.keys())
    return [inspect.getsource(function), {name: function.__globals__[name] for name in names}]


def _members_of(cls: type) -> object:
    module = sys.modules.get(cls.__module__)
    if module and getattr(module, cls.__name__, None) is cls:
        return [cls.__qualname__, _source_digest(module)]
    members = {k: v for k, v in vars(cls).items() if k == "__call__" or not k.startswith("__")}
    return [cls.__bases__, members]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_library(module: types.ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    if not file:
        return True
    installed = file.startswith((sys.prefix + "/lib", sys.base_prefix + "/lib"))
    return installed and not Path(file).is_relative_to(_PACKAGE)


def _source_digest(module: types.ModuleType) -> str | None:
    return None if _is_library(module) else _module_digest(Path(module.__file__ or ""))


@functools.cache
def _module_digest(file: Path) -> str:
    files, waiting = {file}, [file]
    while waiting:
        found = _read_module(waiting.pop())[1] - files
        files |= found
        waiting += found
    return digest_of(sorted(_read_module(file)[0] for file in files))


@functools.cache
def _read_module(file: Path) -> tuple[str, frozenset[Path]]:
    """Its digest, and the files of ours or of the project's that it imports."""
    source = file.read_bytes()
    found: list[Path | None] = []
    for parent, members, modules in _IMPORT.findall(source.decode(errors="replace")):
        joint = parent if parent.endswith(".") else f"{parent}."
        for member in re.findall(r"\w+", members):
            found.append(
                _find_module(joint + member, file.parent) or _find_module(parent, file.parent)
            )
        found += [_find_module(name, file.parent) for name in re.findall(r"[\w.]+", modules)]
    return hashlib.sha256(source).hexdigest(), frozenset(filter(None, found))


@functools.cache
def _find_module(name: str, beside: Path) -> Path | None:
    if name.startswith(_UNSIGNED):
        return None
    dots = len(name) - len(name.lstrip("."))
    if dots:
        roots = [[beside, *beside.parents][dots - 1]]
    elif name.partition(".")[0] == _PACKAGE.name:
        roots = [_PACKAGE.parent]
    elif beside.is_relative_to(_PACKAGE):
        roots = []
    else:
        roots = [beside, beside.parent, project().root, project().root / "site_scons"]
    for root in roots:
        stem = root.joinpath(*name.lstrip(".").split("."))
        for file in (stem.with_suffix(".py"), stem / "__init__.py"):
            if file.is_file():
                return file
    return None
