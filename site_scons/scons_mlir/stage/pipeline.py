"""A sequence of stages, and the ways to edit one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from scons_mlir.errors import suggestion
from scons_mlir.stage.stage import MODEL, Stage, as_tuple, check_name
from scons_mlir.system.declarations import DeclarationError, checking_arguments, checking_fields


@checking_fields
@dataclass(frozen=True)
class Pipeline:
    """A sequence of stages. Every object file that no later stage reads is linked."""

    name: str
    stages: Sequence[Stage]

    def __post_init__(self) -> None:
        check_name("pipeline", self.name)
        object.__setattr__(self, "stages", as_tuple(self.stages))
        earlier: list[str] = []
        for stage in map(_require_stage, self.stages):
            if stage.name in earlier:
                raise DeclarationError(
                    f"pipeline '{self.name}' has two stages named '{stage.name}'"
                )
            for name in stage.reads:
                if name not in earlier and name != MODEL:
                    raise DeclarationError(
                        f"stage '{stage.name}' reads '{name}', which does not come before it. "
                        + suggestion(name, earlier)
                    )
            earlier.append(stage.name)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.stages)

    def __getitem__(self, name: str) -> Stage:
        return self.stages[self._position(name)]

    def making(self, what: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.makes == what), None)

    @checking_arguments("replace")
    def replace(self, name: str, stage: Stage) -> Pipeline:
        old = self[name]
        new = _in_place_of(old, stage).change(
            reads=stage.reads or old.reads, makes=stage.makes or old.makes
        )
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
            raise DeclarationError("insert takes one of after= and before=, with a stage's name")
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
            raise DeclarationError(f"expected the name of a stage, and got a {type(name).__name__}")
        if name not in names:
            raise DeclarationError(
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
        raise DeclarationError(f"{stage!r} is not a stage. Write Stage(name, passes=[...]).")
    return stage
