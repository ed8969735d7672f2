"""What a stage does, as text that is the same in every folder and under every Python.

SCons signs a Python action by its bytecode, which differs between versions and leaves out the
helpers that it calls. Here code is signed by its source and by the source of what it imports.
"""

import enum
import functools
import hashlib
import json
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.graph.project import project
from scons_mlir.graph.signing import code
from scons_mlir.stage import Stage, Transform
from scons_mlir.system.digests import identity
from scons_mlir.system.shipped import PACKAGE

_PLAIN = (str, int, float, bytes, Path, type(None))
_DEEPEST = 8
_RUNNER = ("engine/passes.py", "job/opt.py", "job/releases.py")


def sign(stage: Stage) -> dict[str, str]:
    """One digest for each aspect, so that a change can be named. The stage's name is none."""
    return Signer().sign(stage)


def nodes_named(stage: Stage) -> list[Any]:
    """The SCons nodes that its Python code uses."""
    finder = _NodeFinder()
    finder._describe([stage.function, *filter(callable, stage.passes)], ())
    return finder.nodes


def digest_of(description: object) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


class Signer:
    """Keeps the files that it has read, to name the one that changes."""

    def __init__(self) -> None:
        self.data: dict[Path, tuple[str | None, list[int] | None]] = {}
        self.modules: set[Path] = set()
        self.nodes: list[Any] = []
        self._scripts: set[Path] = set()
        self._folders: dict[Path, list[Path]] = {}

    def sign(self, stage: Stage) -> dict[str, str]:
        runner = "".join(code.read_source(PACKAGE / name).digest for name in _RUNNER)
        if any(map(callable, stage.passes)):
            runner += self._module(PACKAGE / "ir/__init__.py")
        steps = [step.path if isinstance(step, Transform) else step for step in stage.passes]
        words: list[str | Path] = [*stage.arguments]
        folders = [word for word in words if isinstance(word, Path) and word.is_dir()]
        aspects = {
            "passes": [[s if isinstance(s, str) else callable(s) for s in steps], stage.removes],
            "command": [stage.tool, stage.arguments],
            "code": [runner, [s for s in steps if not isinstance(s, str)], stage.function],
            "files": [self.contents(path) for path in (*stage.files, *folders)],
        }
        signed = {name: digest_of(self._describe(value, ())) for name, value in aspects.items()}
        for name in filter(None, (stage.toolchain, *stage.needs)):
            signed[f"toolchain {name}"] = project().toolchains[name].digest
        return signed

    def file(self, path: Path) -> str | None:
        self.data[path] = project().digests.with_identity(path)
        return self.data[path][0]

    def contents(self, path: Path) -> str | None:
        """The digest of a file, or of all the files in a folder."""
        if (digest := self.file(path)) or not path.is_dir():
            return digest
        files = self._folders[path] = list(_walk(path))
        return digest_of([(str(file.relative_to(path)), self.file(file)) for file in files])

    def edited_since(self) -> Path | None:
        """A file that may not have been what was signed when the stage read it."""
        for path, (digest, then) in self.data.items():
            if digest and (identity(path) != then or project().digests.of(path) != digest):
                return path
        for path, files in self._folders.items():
            if list(_walk(path)) != files:
                return path
        for path in self.modules | self._scripts:
            source = code.read_source(path)
            # A module may be imported only when the stage runs.
            if not source.is_loaded or (path in self.modules and identity(path) != source.identity):
                return path
        return None

    def _describe(self, thing: Any, within: tuple[int, ...]) -> object:
        if thing is None or type(thing) in (str, int, float, bool):
            return thing
        if isinstance(thing, Path):
            return self.file(thing) or project().name_of(thing)
        if id(thing) in within:
            return "itself"
        inner = functools.partial(self._describe, within=(*within, id(thing)))
        if type(thing) in (list, tuple):
            return [inner(item) for item in thing]
        if isinstance(thing, set | frozenset):
            return sorted(json.dumps(inner(item)) for item in thing)
        return inner(self._parts(thing))

    def _parts(self, thing: Any) -> object:
        """What decides how this object behaves."""
        if isinstance(thing, Mapping):
            return list(thing.items())
        if isinstance(thing, list | tuple):
            return [type(thing), list(thing)]
        if isinstance(thing, enum.Enum):
            return [type(thing), thing.name, thing.value]
        if isinstance(thing, functools.partial):
            return [thing.func, thing.args, thing.keywords]
        if isinstance(thing, types.MethodType):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, types.ModuleType):
            return [thing.__name__, self._source(thing)]
        if isinstance(thing, types.FunctionType):
            return [self._code(thing), _cells(thing), thing.__defaults__, thing.__kwdefaults__]
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, property):
            return [thing.fget, thing.fset]
        if isinstance(thing, functools.cached_property):
            return thing.func
        if type(thing).__module__.startswith("SCons.") and not _is_local(type(thing)):
            self.nodes += [thing] if hasattr(thing, "srcnode") else []
            return _scons_object(thing)
        if hasattr(type(thing), "cache_info") or isinstance(thing, staticmethod | classmethod):
            return thing.__wrapped__
        if _is_local(type(thing)) or code.file_of(sys.modules.get(type(thing).__module__)):
            return [type(thing), object.__getstate__(thing), _value_of(thing)]
        return _library_object(thing)

    def _code(self, function: types.FunctionType) -> object:
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if module and vars(module) is function.__globals__:
            body = function.__code__
            # Lambdas have no name to tell them apart.
            is_ours = body.co_name == "<lambda>" and code.file_of(module)
            # Libraries move functions between their modules from one version to the next.
            name = [module.__name__.partition(".")[0], body.co_qualname]
            return [name, self._source(module), code.text_of(body) if is_ours else None]
        file = Path(function.__code__.co_filename)
        if not file.is_file():  # dataclass wrote it, or eval
            return [function.__code__.co_names, repr(function.__code__.co_consts)]
        # It is in an SConscript, whose other lines must not matter.
        self._scripts.add(file)
        text = code.text_of(function.__code__)
        names = sorted(set(code.names_in(function.__code__)) & function.__globals__.keys())
        imported = sorted(map(self._module, code.imports_in(text, file.parent)))
        return [text, imported, {name: function.__globals__[name] for name in names}]

    def _class(self, cls: type) -> object:
        if not _is_local(cls):
            return [cls.__qualname__, self._source(sys.modules.get(cls.__module__))]
        members = {
            name: member
            for name, member in vars(cls).items()
            if not isinstance(member, types.MemberDescriptorType)
            and (_is_written_out(member) or not name.startswith(("__", "_abc_")))
        }
        return [cls.__bases__, members]

    def _source(self, module: types.ModuleType | None) -> object:
        if not module or re.fullmatch(r"scons_mlir(\.stage(\.\w+)?)?", module.__name__):
            return None
        if code.is_users(module):
            files = ((each, code.file_of(each)) for each in _used_by(module))
            return [[m.__name__, file and self._module(file), _constants(m)] for m, file in files]
        file = code.file_of(module)
        return [module.__name__, self._module(file)] if file else None

    def _module(self, file: Path) -> str:
        self.modules |= code.with_imports(file)
        return _module_digest(file)


class _NodeFinder(Signer):
    """Reads no file, as the build may not have made it yet."""

    def file(self, path: Path) -> None:
        return None

    def _source(self, module: types.ModuleType | None) -> None:
        return None


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, except those that lead back up."""
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name == "__pycache__":
            continue
        yield path
        if path.is_dir() and path.resolve() not in above:
            yield from _walk(path, above)


@functools.cache
def _module_digest(file: Path) -> str:
    files = code.with_imports(file)
    return digest_of(sorted((each.name, code.read_source(each).digest) for each in files))


@functools.cache
def _used_by(module: types.ModuleType) -> list[types.ModuleType]:
    """A user's module, and those of the user's that it has imported or taken functions from."""
    found = [module]
    for each in found:
        for value in list(vars(each).values()):
            if isinstance(value, types.FunctionType | type):
                value = sys.modules.get(value.__module__)
            if isinstance(value, types.ModuleType) and value not in found and code.is_users(value):
                found.append(value)
    return [module, *sorted(found[1:], key=lambda each: each.__name__)]


@functools.cache
def _constants(module: types.ModuleType) -> object:
    """They may come from the command line or the environment. Copied before any stage runs."""
    return _plain_part(_attributes(module), ())


def _plain_part(value: Any, within: tuple[int, ...]) -> object:
    """A copy of the plain values in it, through containers and the user's classes and objects."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, _PLAIN):
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return None
    inner = functools.partial(_plain_part, within=(*within, id(value)))
    if isinstance(value, dict):
        return tuple((inner(key), inner(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(inner, value))
    if isinstance(value, set | frozenset):
        return frozenset(map(inner, value))
    cls = value if isinstance(value, type) else type(value)
    is_users = _is_local(cls) or code.is_users(sys.modules.get(cls.__module__))
    if value is cls:  # an enum's own attributes differ between Pythons
        return inner(_attributes(cls)) if is_users and not issubclass(cls, enum.Enum) else None
    if is_users or cls is types.SimpleNamespace:
        return cls.__qualname__, inner(cls), inner(object.__getstate__(value))
    return None


def _attributes(holder: object) -> dict[str, object]:
    """Without what Python adds, which differs between versions."""
    named = sorted(vars(holder).items())
    return {name: value for name, value in named if not name.startswith(("__", "_abc_"))}


def _cells(function: types.FunctionType) -> list[object]:
    return [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]


def _is_local(cls: type) -> bool:
    """Whether an SConscript or a function defines it, so that no module's source stands for it."""
    found: object = sys.modules.get(cls.__module__)
    for name in cls.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not cls and (cls.__module__ == "SCons.Script" or "<locals>" in cls.__qualname__)


def _is_written_out(member: object) -> bool:
    return isinstance(member, types.FunctionType) and not code.is_library_file(
        member.__code__.co_filename
    )


def _value_of(thing: object) -> str | None:
    """What a subclass of a built-in type holds beside its attributes."""
    base = next((base for base in (str, int, float, bytes) if isinstance(thing, base)), None)
    return base.__repr__(thing) if base else None


def _scons_object(thing: Any) -> object:
    if hasattr(thing, "srcnode"):
        return Path((thing if thing.has_builder() else thing.srcnode()).abspath)
    if isinstance(getattr(thing, "data", None), list):
        return thing.data
    raise _unsignable(thing)


def _library_object(thing: object) -> object:
    if isinstance(thing, types.BuiltinFunctionType):
        return [thing.__qualname__, thing.__self__]
    shown = repr(thing)
    if " at 0x" not in shown and not hasattr(thing, "__array__") and not hasattr(thing, "pattern"):
        return shown
    import pickle  # the repr leaves something out

    try:
        return hashlib.sha256(pickle.dumps(thing, protocol=4)).hexdigest()
    except (pickle.PickleError, TypeError, AttributeError):
        raise _unsignable(thing) from None


def _unsignable(thing: object) -> UserError:
    return UserError(
        f"its Python code uses an object of type {type(thing).__name__} from outside, and a change "
        "to that could not be noticed.\nMake the object inside the function, or take the values "
        "that it needs into plain variables."
    )
