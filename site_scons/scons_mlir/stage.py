"""Stages and pipelines: what a build does, as plain data."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scons_mlir.errors import UserError, suggestion

if TYPE_CHECKING:
    from scons_mlir.ir import Module
    from scons_mlir.job import Job


#: In `Stage.reads`: the model itself.
MODEL = "<model>"


@dataclass(frozen=True)
class Transform:
    """In a stage's passes: applies a transform-dialect file."""

    path: Path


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
    tool: str | None = None
    arguments: Sequence[str] = ()
    function: Callable[[Job], None] | None = None
    toolchain: str | None = "new"
    #: Other toolchains that the stage may use.
    needs: Sequence[str] = ()
    #: Files that its Python code reads.
    files: Sequence[Path] = ()
    #: The stages whose outputs it takes. By default, the one before it.
    reads: Sequence[str] = ()
    #: Dialects and ops that must be gone afterwards.
    removes: Sequence[str] = ()
    suffix: str = ".mlir"
    #: The same for every target, so it is built once, in the model's own folder.
    shared: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise UserError(f"stage name '{self.name}' may hold only letters, digits, _ . and -")
        for field in ("passes", "arguments", "needs", "files", "reads", "removes"):
            value = getattr(self, field)
            object.__setattr__(self, field, (value,) if isinstance(value, str) else tuple(value))
        if sum(map(bool, (self.passes, self.tool, self.function))) > 1:
            raise UserError(f"stage '{self.name}' takes only one of passes=, tool= and function=")

    def change(self, **fields: Any) -> Stage:
        """A copy with other values for some fields."""
        return dataclasses.replace(self, **fields)


@dataclass(frozen=True)
class Pipeline:
    """A sequence of stages. Every object file that no later stage reads is linked."""

    name: str
    stages: Sequence[Stage]

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(self.stages))
        earlier: list[str] = []
        for stage in self.stages:
            if stage.name in earlier:
                raise UserError(f"pipeline '{self.name}' has two stages named '{stage.name}'")
            for name in stage.reads:
                if name not in earlier and name != MODEL:
                    raise UserError(
                        f"stage '{stage.name}' reads '{name}', which does not come before it. "
                        + suggestion(name, earlier)
                    )
            earlier.append(stage.name)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.stages)

    def __getitem__(self, name: str) -> Stage:
        return self.stages[self._position(name)]

    def replace(self, name: str, stage: Stage) -> Pipeline:
        old = self[name]
        new = stage.change(reads=stage.reads or old.reads, shared=old.shared)
        return self._splice(name, [new], read_instead=[new.name])

    def insert(self, stage: Stage, *, after: str) -> Pipeline:
        """Whatever read `after` now reads the new stage."""
        old = self[after]
        return self._splice(after, [old, stage.change(shared=old.shared)], [stage.name])

    def drop(self, name: str) -> Pipeline:
        position = self._position(name)
        inputs = self.inputs(self[name])
        stages = list(self._splice(name, [], inputs))
        if position < len(stages) and not stages[position].reads:
            stages[position] = stages[position].change(reads=self[name].reads)
        return Pipeline(self.name, stages)

    def after_export(self, export: Stage) -> Pipeline:
        """With a first stage whose output stands for the model."""
        later = (
            stage.change(reads=[export.name if name == MODEL else name for name in stage.reads])
            for stage in self.stages
        )
        return Pipeline(self.name, [export.change(shared=True), *later])

    def inputs(self, stage: Stage) -> Sequence[str]:
        """The names of the stages that it reads. None if it reads the model."""
        position = self._position(stage.name)
        if stage.reads:
            return [name for name in stage.reads if name != MODEL]
        return [before.name for before in self.stages[:position][-1:]]

    def _position(self, name: str) -> int:
        names = [stage.name for stage in self.stages]
        if name not in names:
            raise UserError(
                f"pipeline '{self.name}' has no stage '{name}'. {suggestion(name, names)}"
            )
        return names.index(name)

    def _splice(self, name: str, new: list[Stage], read_instead: Sequence[str]) -> Pipeline:
        position = self._position(name)
        later = [
            stage.change(
                reads=[n for old in stage.reads for n in (read_instead if old == name else [old])]
            )
            for stage in self.stages[position + 1 :]
        ]
        return Pipeline(self.name, [*self.stages[:position], *new, *later])
