"""A Python value as JSON that is the same in every folder and under every Python.

SCons signs a Python action by its bytecode, which differs between versions and leaves out the
helpers that it calls. Here code is described by its source, and any other object by its parts.
"""

import copyreg
import enum
import functools
import gc
import hashlib
import io
import json
import os
import re
import struct
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, MappingView
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.graph.signing import code
from scons_mlir.system.shipped import is_library_file

#: Their objects hold nothing that an output could depend on, and cannot be taken apart.
_STATELESS = (
    *("__future__", "_contextvars", "_thread", "concurrent.futures.thread", "threading"),
    *("logging", "rich.console"),
)
#: For what pickle cannot take apart, or not in the same way under every Python.
_PARTS: dict[Any, Callable[[Any], object]] = {
    functools.partial: lambda each: (each.func, each.args, each.keywords),
    functools.cached_property: lambda each: each.func,
    property: lambda each: (each.fget, each.fset),
    staticmethod | classmethod: lambda each: each.__wrapped__,
    types.CodeType: lambda each: (each.co_code, each.co_names, each.co_consts),
    re.Pattern: lambda each: (each.pattern, each.flags),
    re.Match: lambda each: (each.re, each.string, each.span()),
    struct.Struct: lambda each: each.format,
    weakref.ref: lambda each: each(),
    MappingView: tuple,
}


class Unsignable(UserError):
    def __init__(self, thing: object) -> None:
        self.type = type(thing).__name__
        super().__init__(
            f"its Python code uses an object of type {self.type} from outside, and a change "
            "to that could not be noticed.\nMake the object inside the function, or take the "
            "values that it needs into plain variables."
        )


class Describer:
    """Reads no data file and no module's values. It only collects them, for a subclass to sign."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        #: The SConscripts that its functions are in, and those functions' texts.
        self.scripts: set[Path] = set()
        self.texts: list[str] = []
        #: The globals and attributes that the user's functions name.
        self.names: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}

    def path(self, path: Path) -> object:
        return None

    def module(self, module: types.ModuleType | None) -> object:
        return None

    def imports(self, text: str, folder: Path) -> object:
        return None

    def describe(self, thing: object) -> object:
        self._seen = {}
        return self._describe(thing)

    def is_written_here(self, cls: type) -> bool:
        """Whether an SConscript or a function defines it, so that no module stands for it."""
        found: object = sys.modules.get(cls.__module__)
        for name in cls.__qualname__.split("."):
            found = getattr(found, name, None)
        is_local = cls.__module__ == "SCons.Script" or "<locals>" in cls.__qualname__
        return found is not cls and is_local

    def _describe(self, thing: Any) -> object:
        if thing is None or type(thing) in (str, int, float, bool):
            return thing
        if type(thing) in (bytes, bytearray):
            return ["bytes", hashlib.sha256(thing).hexdigest()]
        if isinstance(thing, Path):
            return self.path(thing)
        if type(thing) is tuple:
            return list(map(self._describe, thing))
        if isinstance(thing, set | frozenset):
            return sorted(json.dumps(self._describe_apart(item)) for item in thing)
        if id(thing) in self._seen:
            return {"again": self._seen[id(thing)][0]}
        self._seen[id(thing)] = len(self._seen), thing
        return self._describe(tuple(thing) if type(thing) is list else self._parts(thing))

    def _describe_apart(self, item: object) -> object:
        """A set's order is not the same twice, so its items must not refer to each other."""
        if type(item) in (str, int):
            return item
        seen, self._seen = self._seen, dict(self._seen)
        described, self._seen = self._describe(item), seen
        return described

    def _parts(self, thing: Any) -> object:
        """What decides how this object behaves."""
        cls = type(thing)
        if cls is types.FunctionType:
            return self._function(thing)
        if thing is os.environ or thing is sys.modules or cls.__module__ in _STATELESS:
            return cls.__name__  # what the stage reads from the first two is watched
        if cls in (dict, types.MappingProxyType):
            return tuple(thing.items())
        if isinstance(thing, enum.Enum):
            return cls.__qualname__, sys.modules.get(cls.__module__), thing.name, thing.value
        if isinstance(thing, types.MethodType | types.BuiltinFunctionType):
            return _method(thing)
        if isinstance(thing, Mapping) and _is_plain_library_class(cls):
            return cls, tuple(thing.items())
        if isinstance(thing, types.ModuleType):
            return thing.__name__.partition(".")[0], self.module(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if cls.__module__.startswith("SCons.") and not self.is_written_here(cls):
            return self._scons_object(thing)
        if hasattr(cls, "cache_info"):
            return thing.__wrapped__, _remembered(thing)
        if isinstance(thing, io.IOBase) and (thing.closed or not thing.readable()):
            return "no input"
        take_apart = next((how for kind, how in _PARTS.items() if isinstance(thing, kind)), None)
        return take_apart(thing) if take_apart else _as_pickled(thing)

    def _function(self, function: types.FunctionType) -> object:
        body, module = function.__code__, sys.modules.get(function.__globals__.get("__name__", ""))
        if _is_users(function):
            self.names.update(_names_in(body))
        if module and vars(module) is function.__globals__:
            # Libraries move functions between their modules from one version to the next.
            own: object = body.co_qualname, module
            if not code.file_of(module):
                if not function.__closure__:
                    return own
            elif body.co_filename.startswith("<"):  # eval made it
                own = own, body
            elif body.co_name == "<lambda>":  # no name tells them apart
                own = own, code.text_of(body)
        elif (file := Path(body.co_filename)).is_file():
            # An SConscript, whose other lines must not matter.
            self.scripts.add(file)
            self.texts.append(text := code.text_of(body))
            own = text, self.imports(text, file.parent), _globals_of(function)
        else:  # dataclass wrote it, or eval
            own = body, _globals_of(function)
        cells = (c.cell_contents for c in function.__closure__ or () if c != types.CellType())
        return own, tuple(cells), function.__defaults__, function.__kwdefaults__, vars(function)

    def _class(self, cls: type) -> object:
        if not self.is_written_here(cls):
            return cls.__qualname__, sys.modules.get(cls.__module__)
        if issubclass(cls, enum.Enum):  # its other attributes differ between Pythons
            written = {name: m for name, m in vars(cls).items() if _is_written_out(m)}
            return tuple(cls.__members__.values()), written
        members = {
            name: member
            for name, member in vars(cls).items()
            if not isinstance(member, types.MemberDescriptorType)
            and type(member).__name__ != "_tuplegetter"
            and (_is_written_out(member) or not name.startswith(("__", "_abc_")))
        }
        return cls.__bases__, members

    def _scons_object(self, thing: Any) -> object:
        if hasattr(type(thing), "srcnode"):
            self.nodes.append(thing)
            return Path((thing if thing.has_builder() else thing.srcnode()).abspath)
        if isinstance(getattr(thing, "data", None), list):
            return thing.data
        raise Unsignable(thing)


def _is_plain_library_class(cls: type) -> bool:
    """A subclass of dict may have attributes, and pickle gives those too."""
    is_ours = cls.__module__ == "SCons.Script" or code.file_of(sys.modules.get(cls.__module__))
    return not (is_ours or issubclass(cls, dict) or cls.__module__.startswith("SCons."))


def _method(method: Any) -> object:
    """One that a library exports, such as random.seed, is bound to state that always differs."""
    home = sys.modules.get(type(method.__self__).__module__)
    name = method.__name__
    if home and vars(home).get(name) is method and not code.file_of(home):
        return name, home
    return getattr(method, "__func__", None) or method.__qualname__, method.__self__


def _as_pickled(thing: Any) -> object:
    """The parts that pickle would store: a repr may leave some out."""
    reduce = copyreg.dispatch_table.get(type(thing)) or (lambda each: each.__reduce_ex__(4))
    try:
        parts = reduce(thing)
    except Exception:  # an object that cannot be pickled may raise anything
        raise Unsignable(thing) from None
    if isinstance(parts, str):
        return parts, type(thing)
    return *parts[:3], *(tuple(items or ()) for items in parts[3:5])


def _names_in(body: types.CodeType) -> Iterator[str]:
    """With its strings, which getattr may be given."""
    yield from body.co_names
    for constant in body.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str):
            yield constant


def _remembered(memo: Any) -> tuple[object, ...]:
    """What functools.cache holds for a function of the user's. Only the collector can tell."""
    if not memo.cache_info().currsize or not _is_users(memo.__wrapped__):
        return ()
    held = (each for each in gc.get_referents(memo) if each is not vars(memo))
    plain = (
        each for each in held if type(each) is not dict or not any(map(_is_link, each.values()))
    )
    return tuple(each for each in plain if type(each) not in (type, object))


def _is_link(value: object) -> bool:
    return type(value).__name__ == "_lru_list_elem"


def _is_users(function: Any) -> bool:
    return _is_users_name(getattr(getattr(function, "__code__", None), "co_filename", "<"))


@functools.cache
def _is_users_name(file: str) -> bool:
    return not is_library_file(file) and code.is_users_file(Path(file))


def _globals_of(function: types.FunctionType) -> dict[str, object]:
    names = sorted(set(code.names_in(function.__code__)) & function.__globals__.keys())
    return {name: function.__globals__[name] for name in names}


def _is_written_out(member: object) -> bool:
    return isinstance(member, types.FunctionType) and not is_library_file(
        member.__code__.co_filename
    )
