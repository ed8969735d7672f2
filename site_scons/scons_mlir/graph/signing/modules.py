"""The values in the user's modules, which may come from the command line or the environment."""

import functools
import hashlib
import json
import sys
import types
from pathlib import Path

import SCons.Script

from scons_mlir.graph.project import project
from scons_mlir.graph.signing import code
from scons_mlir.graph.signing.values import Describer, Unsignable

_PYTHONS_OWN = {*vars(types.ModuleType("")), "__builtins__", "__cached__", "__file__", "__path__"}
_PYTHONS_OWN |= {"__annotations__", "__annotate__", "__warningregistry__"}


class Values(Describer):
    """All of one module's. Those that it never uses count too: a rule that is simple and safe."""

    def __init__(self, module: types.ModuleType) -> None:
        super().__init__()
        self.paths: set[Path] = set()
        self.modules: set[types.ModuleType] = set()
        #: By the name of each value that cannot be signed: what to say of it.
        self.doubts: dict[str, str] = {}
        described = [self._value(module, *pair) for pair in sorted(vars(module).items())]
        self.digest = hashlib.sha256(json.dumps(described).encode()).hexdigest()

    def path(self, path: Path) -> object:
        self.paths.add(path)
        return project().name_of(path)

    def module(self, module: types.ModuleType | None) -> object:
        self.modules |= {module} if module else set()
        return module.__name__ if module and code.file_of(module) else None

    def is_written_here(self, cls: type) -> bool:
        return super().is_written_here(cls) or code.is_users(sys.modules.get(cls.__module__))

    def _value(self, module: types.ModuleType, name: str, value: object) -> object:
        is_from_scons = value is getattr(SCons.Script, name, self) and name != "ARGUMENTS"
        if name in _PYTHONS_OWN or is_from_scons:
            return None
        try:
            return name, self.describe(value)
        except (Unsignable, RecursionError) as error:
            what = f"a {error.type}" if isinstance(error, Unsignable) else "values nested too deep"
            self.doubts[name] = (
                f"{module.__name__}.{name} holds {what}, to which a change could not be noticed. "
                "Make it inside a function, or move it to another module"
            )
            return name


@functools.cache
def values_of(module: types.ModuleType) -> Values:
    """Taken before any stage that uses the module has run, and so could have changed them."""
    return Values(module)


def may_have_changed(file: Path) -> bool:
    """Whether stages may have left values in this module that its signature lacks."""
    module = loaded().get(file)
    try:
        return not module or Values(module).digest != values_of(module).digest
    except RuntimeError:  # another thread is changing them
        return True


@functools.cache
def loaded() -> dict[Path | None, types.ModuleType]:
    """The user's modules that the SConscripts have imported, by their files."""
    modules = (m for m in list(sys.modules.values()) if isinstance(m, types.ModuleType))
    return {code.file_of(m): m for m in modules if code.is_users(m) and m.__name__ != "__main__"}


def forget() -> None:
    """For when every SConscript has been read: until then they may change."""
    values_of.cache_clear()
    loaded.cache_clear()
