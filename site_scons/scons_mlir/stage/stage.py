"""One step of a build, as plain data."""

from __future__ import annotations

import dataclasses
import enum
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from scons_mlir.errors import suggestion
from scons_mlir.ir import Module
from scons_mlir.stage import flags
from scons_mlir.system.declarations import DeclarationError, checking_fields

#: In `Stage.reads`: the model itself.
MODEL = "<model>"

_NAME = re.compile(r"\w[\w.-]*")


class Makes(enum.StrEnum):
    """The files that commands and options look for, whatever their stages are called."""

    IMPORTED = "imported"
    CONSTANTS = "constants"
    LINALG = "linalg"
    SPLIT = "split"
    PLAN = "plan"
    KERNELS = "kernels"
    SCRIPTS = "scripts"
    SCHEDULED = "scheduled"
    DEVICE_CODE = "device-code"
    SOURCE = "source"
    INTERFACE = "interface"


@checking_fields
@dataclass(frozen=True)
class Transform:
    """In a stage's passes: applies a transform-dialect file."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", _as_path(self.path, "Transform"))


@dataclass(frozen=True)
class TextEdit:
    """First or last in a stage's passes: edits text that the stage's mlir-opt need not read."""

    edit: Callable[[str], str]

    def __call__(self, text: bytes) -> bytes:
        return self.edit(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")


@checking_fields
@dataclass(frozen=True)
class Stage:
    """One file-to-file step. It does one of three things:

    - `passes`: mlir-opt's passes or flags, `Transform` files and Python rewrites, in order;
    - `tool` with `arguments`: a program that reads standard input and writes standard output;
    - `function`: any Python code, given a `Job`.
    """

    name: str
    _: KW_ONLY
    passes: Sequence[str | Transform | TextEdit | Callable[[Module], None]] = ()
    #: A name is a program of the toolchain. A path is the user's own.
    tool: str | Path | None = None
    arguments: Sequence[str] = ()
    function: Callable[..., None] | None = None
    toolchain: str | None = "new"
    #: Other toolchains that the stage may use.
    needs: Sequence[str] = ()
    #: Other files, or folders, that it reads.
    files: Sequence[Path] = ()
    #: Pass plugins that mlir-opt loads: C++ sources, or shared libraries.
    plugins: Sequence[Path] = ()
    #: The stages whose outputs it takes. By default, the one before it.
    reads: Sequence[str] = ()
    #: Dialects and ops that must be gone afterwards.
    removes: Sequence[str] = ()
    suffix: str = ".mlir"
    #: The same for every target, so it is built once, in the model's own folder.
    shared: bool = False
    #: One of `Makes`.
    makes: str | None = None
    #: No kernel's result depends on another's, so each is cached apart, and they share the cores.
    per_kernel: bool = False

    def __post_init__(self) -> None:
        check_name("stage", self.name)
        what = f"stage '{self.name}'"
        try:
            fields: dict[str, Any] = {
                "passes": tuple(flags.with_flags_apart(as_tuple(self.passes)))
            }
            if flags.is_flag(isinstance(self.arguments, str) and self.arguments.strip()):
                object.__setattr__(self, "arguments", flags.words_of(str(self.arguments)))
        except ValueError as error:
            raise DeclarationError(f"{what} {error}") from None
        for field in ("arguments", "needs", "reads", "removes"):
            fields[field] = as_tuple(getattr(self, field))
            for item in fields[field]:
                if not isinstance(item, str | Path if field == "arguments" else str):
                    raise DeclarationError(f"{what}: {field}= takes strings, not {item!r}")
        fields["arguments"] = tuple(
            item if isinstance(item, str) else _as_path(item, what) for item in fields["arguments"]
        )
        for field in ("files", "plugins"):
            paths = as_tuple(getattr(self, field))
            fields[field] = tuple(_as_path(path, f"{what}: {field}=") for path in paths)
        if self.tool is not None and (not isinstance(self.tool, str) or "/" in self.tool):
            fields["tool"] = _as_path(self.tool, f"{what}: tool=")
        for field, value in fields.items():
            object.__setattr__(self, field, value)
        if fault := self._fault():
            raise DeclarationError(f"{what} {fault}")

    def change(self, **fields: Any) -> Stage:
        """A copy with other values for some fields. Other work may need to see every kernel."""
        if fields.keys() & {"passes", "tool", "function"}:
            fields.setdefault("per_kernel", False)
        return dataclasses.replace(self, **fields)

    def _fault(self) -> str | None:
        if sum(map(bool, (self.passes, self.tool, self.function))) > 1:
            return "takes only one of passes=, tool= and function="
        for step in self.passes:
            if not (isinstance(step, str | Transform) or callable(step)):
                return f"has {step!r} in passes=, which takes strings, Transforms and functions"
        steps = [step for step in self.passes if not flags.is_setting(step)]
        if any(isinstance(step, TextEdit) for step in steps[1:-1]):
            return (
                "has upgrade between passes. Put it first or last, as one toolchain runs them all."
            )
        if self.function is not None and not callable(self.function):
            return f"has function={self.function!r}. Give the function itself, without calling it."
        if self.arguments and not self.tool:
            return "has arguments= but no tool= to give them to"
        if self.plugins and self.tool:
            return "has plugins=, which go with passes= and not with tool="
        if not isinstance(self.toolchain, str | None):
            return f"has toolchain={self.toolchain!r}. Give a name, such as 'new'."
        if not self.toolchain and (
            self.plugins or not (self.function or isinstance(self.tool, Path))
        ):
            return "runs a pinned tool, so it needs a toolchain=, such as 'new'"
        if not isinstance(self.suffix, str) or not re.fullmatch(r"\.[\w.]+", self.suffix):
            return f"has suffix={self.suffix!r}. Write one like '.mlir'."
        if self.makes is not None and self.makes not in list(Makes):
            return f"has makes={self.makes!r}. {suggestion(str(self.makes), Makes)}"
        return None


def check_name(kind: str, name: object) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise DeclarationError(f"{kind} name {name!r} may hold only letters, digits, _ . and -")


def as_tuple(value: Any) -> tuple[Any, ...]:
    is_many = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(value) if is_many else (value,)


def _as_path(value: Any, what: str) -> Path:
    """SCons runs an SConscript in its own folder, and the stages elsewhere."""
    if isinstance(value, Path) and value.is_absolute():
        return value
    if hasattr(value, "srcnode"):  # an SCons node
        return Path((value if value.has_builder() else value.srcnode()).abspath)
    if not isinstance(value, str | os.PathLike):
        raise DeclarationError(f"{what} takes paths, not {value!r}")
    return Path(value).expanduser().absolute()
