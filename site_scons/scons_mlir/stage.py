"""Stages and pipelines: what a build does, as plain data."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scons_mlir.errors import suggestion
from scons_mlir.mistakes import Mistake, checking_arguments, checking_fields

if TYPE_CHECKING:
    from scons_mlir.ir import Module
    from scons_mlir.job import Job


#: In `Stage.reads`: the model itself.
MODEL = "<model>"

_NAME = re.compile(r"\w[\w.-]*")


@checking_fields
@dataclass(frozen=True)
class Transform:
    """In a stage's passes: applies a transform-dialect file."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", _as_path(self.path, "Transform"))


@checking_fields
@dataclass(frozen=True)
class Stage:
    """One file-to-file step. It does one of three things:

    - `passes`: mlir-opt passes, `Transform` files and Python rewrites of an `ir.Module`, in order;
    - `tool` with `arguments`: a program that reads standard input and writes standard output;
    - `function`: any Python code, given a `Job`.
    """

    name: str
    _: KW_ONLY
    passes: Sequence[str | Transform | Callable[[Module], None]] = ()
    #: A name is a program of the toolchain. A path is the user's own.
    tool: str | Path | None = None
    arguments: Sequence[str] = ()
    function: Callable[[Job], None] | None = None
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

    def __post_init__(self) -> None:
        _check_name("stage", self.name)
        what = f"stage '{self.name}'"
        fields: dict[str, Any] = {"passes": _as_tuple(self.passes)}
        for field in ("arguments", "needs", "reads", "removes"):
            fields[field] = _as_tuple(getattr(self, field))
            for item in fields[field]:
                if not isinstance(item, str | Path if field == "arguments" else str):
                    raise Mistake(f"{what}: {field}= takes strings, not {item!r}")
        fields["arguments"] = tuple(
            item if isinstance(item, str) else _as_path(item, what) for item in fields["arguments"]
        )
        for field in ("files", "plugins"):
            paths = _as_tuple(getattr(self, field))
            fields[field] = tuple(_as_path(path, f"{what}: {field}=") for path in paths)
        if self.tool is not None and (not isinstance(self.tool, str) or "/" in self.tool):
            fields["tool"] = _as_path(self.tool, f"{what}: tool=")
        for field, value in fields.items():
            object.__setattr__(self, field, value)
        if fault := self._fault():
            raise Mistake(f"{what} {fault}")

    def change(self, **fields: Any) -> Stage:
        """A copy with other values for some fields."""
        return dataclasses.replace(self, **fields)

    def _fault(self) -> str | None:
        if sum(map(bool, (self.passes, self.tool, self.function))) > 1:
            return "takes only one of passes=, tool= and function="
        for step in self.passes:
            if not (isinstance(step, str | Transform) or callable(step)):
                return f"has {step!r} in passes=, which takes strings, Transforms and functions"
            if isinstance(step, str) and step.startswith("-"):
                name, _, options = step.lstrip("-").partition("=")
                spelled = name + (f"{{{options.strip(chr(34))}}}" if options else "")
                return f"has the flag '{step}' in passes=. Write it as a pass: '{spelled}'."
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
        return None


@checking_fields
@dataclass(frozen=True)
class Pipeline:
    """A sequence of stages. Every object file that no later stage reads is linked."""

    name: str
    stages: Sequence[Stage]

    def __post_init__(self) -> None:
        _check_name("pipeline", self.name)
        object.__setattr__(self, "stages", _as_tuple(self.stages))
        earlier: list[str] = []
        for stage in map(_require_stage, self.stages):
            if stage.name in earlier:
                raise Mistake(f"pipeline '{self.name}' has two stages named '{stage.name}'")
            for name in stage.reads:
                if name not in earlier and name != MODEL:
                    raise Mistake(
                        f"stage '{stage.name}' reads '{name}', which does not come before it. "
                        + suggestion(name, earlier)
                    )
            earlier.append(stage.name)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.stages)

    def __getitem__(self, name: str) -> Stage:
        return self.stages[self._position(name)]

    @checking_arguments("replace")
    def replace(self, name: str, stage: Stage) -> Pipeline:
        old = self[name]
        new = _in_place_of(old, stage).change(reads=stage.reads or old.reads)
        return self._splice(name, [new], read_instead=[new.name])

    @checking_arguments("change")
    def change(self, name: str, /, **fields: Any) -> Pipeline:
        """With other values for some fields of one stage."""
        new = self[name].change(**fields)
        return self._splice(name, [new], read_instead=[new.name])

    @checking_arguments("insert")
    def insert(self, stage: Stage, *, after: str = "", before: str = "") -> Pipeline:
        """Whatever read `after` now reads the new stage. With `before`, only that stage does,
        and those that make its other inputs of the same file."""
        if bool(after) == bool(before):
            raise Mistake("insert takes one of after= and before=, with a stage's name")
        old = self[after or before]
        if after:
            return self._splice(after, [old, _in_place_of(old, stage)], [stage.name])
        first, *others = self._reads(old)
        source = Stage("model", shared=old.shared) if first == MODEL else self[first]
        new = _in_place_of(source, stage).change(reads=stage.reads or [first], shared=old.shared)
        feeding = self._upstream(others)
        readers = [s for s in self if s is old or (s.name in feeding and first in self._reads(s))]
        stages = list(self.stages)
        for reader in readers:
            reads = [new.name if name == first else name for name in self._reads(reader)]
            stages[self._position(reader.name)] = reader.change(reads=reads)
        stages.insert(self._position(readers[0].name), new)
        return Pipeline(self.name, stages)

    @checking_arguments("drop")
    def drop(self, name: str) -> Pipeline:
        position = self._position(name)
        inputs = self.inputs(self[name])
        stages = list(self._splice(name, [], inputs or [MODEL]))
        if position < len(stages) and not stages[position].reads:
            stages[position] = stages[position].change(reads=self[name].reads)
        return Pipeline(self.name, stages)

    def after_export(self, export: Stage) -> Pipeline:
        """With a first stage whose output stands for the model."""
        first = _require_stage(export).change(shared=True)
        later = (
            stage.change(reads=[export.name if name == MODEL else name for name in stage.reads])
            if MODEL in stage.reads
            else stage
            for stage in self.stages
        )
        return Pipeline(self.name, [first, *later])

    def inputs(self, stage: Stage) -> Sequence[str]:
        """The names of the stages that it reads. None if it reads the model."""
        position = self._position(stage.name)
        if stage.reads:
            return [name for name in stage.reads if name != MODEL]
        return [before.name for before in self.stages[:position][-1:]]

    def _reads(self, stage: Stage) -> Sequence[str]:
        return stage.reads or self.inputs(stage) or [MODEL]

    def _upstream(self, names: Iterable[str]) -> set[str]:
        """These stages, and all that they are made from."""
        found = set(names)
        for stage in reversed(self.stages):
            if stage.name in found:
                found.update(self.inputs(stage))
        return found

    def _position(self, name: str) -> int:
        names = [stage.name for stage in self.stages]
        if not isinstance(name, str):
            raise Mistake(f"expected the name of a stage, and got a {type(name).__name__}")
        if name not in names:
            raise Mistake(
                f"pipeline '{self.name}' has no stage '{name}'. {suggestion(name, names)}"
            )
        return names.index(name)

    def _splice(self, name: str, new: list[Stage], read_instead: Sequence[str]) -> Pipeline:
        position = self._position(name)
        later = [
            stage.change(
                reads=[n for old in stage.reads for n in (read_instead if old == name else [old])]
            )
            if name in stage.reads
            else stage
            for stage in self.stages[position + 1 :]
        ]
        return Pipeline(self.name, [*self.stages[:position], *new, *later])


def _in_place_of(old: Stage, stage: Stage) -> Stage:
    """What reads `old` expects its kind of file. Passes always write MLIR."""
    inherits = _require_stage(stage).suffix == ".mlir" and (stage.tool or stage.function)
    return stage.change(shared=old.shared, suffix=old.suffix if inherits else stage.suffix)


def _require_stage(stage: Stage) -> Stage:
    if not isinstance(stage, Stage):
        raise Mistake(f"{stage!r} is not a stage. Write Stage(name, passes=[...]).")
    return stage


def _check_name(kind: str, name: object) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise Mistake(f"{kind} name {name!r} may hold only letters, digits, _ . and -")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    is_many = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(value) if is_many else (value,)


def _as_path(value: Any, what: str) -> Path:
    """SCons runs an SConscript in its own folder, and the stages elsewhere."""
    if isinstance(value, Path) and value.is_absolute():
        return value
    if hasattr(value, "srcnode"):  # an SCons node
        return Path((value if value.has_builder() else value.srcnode()).abspath)
    if not isinstance(value, str | os.PathLike):
        raise Mistake(f"{what} takes paths, not {value!r}")
    return Path(value).expanduser().absolute()
