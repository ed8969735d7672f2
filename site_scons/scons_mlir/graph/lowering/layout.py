"""The numbered files of one pipeline for one target, and their rules."""

import os
import re
from pathlib import Path
from typing import Any

from scons_mlir.backends.scheduling import Choose
from scons_mlir.backends.target import Target
from scons_mlir.engine import overrides
from scons_mlir.engine.history import Listing
from scons_mlir.frontends.exports import Unpack
from scons_mlir.graph import variables
from scons_mlir.graph.lowering.call import call_object
from scons_mlir.graph.lowering.native import add_emulator
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.cleaning import clean_with
from scons_mlir.graph.rules.overriding import Override, warn_of_unused
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.rule import add_rule, file_node, is_taken
from scons_mlir.stage import MODEL, Makes, Pipeline, Stage
from scons_mlir.system import shipped

_KERNEL = rb"\b[a-z]+_\w{1,200}?_[0-9a-f]{8}(?![0-9a-z])"


class Layout:
    def __init__(
        self,
        env: Any,
        model_folder: Path,
        target: Target,
        pipeline: Pipeline,
        sources: list[Any],
        has_own_export: bool = False,
    ) -> None:
        """With an export of its own, a target shares no file, but still takes shared overrides."""
        self.env = env
        self.target = target
        self.pipeline = pipeline
        self.sources = sources
        self.folder = _folder_of(model_folder, target, pipeline)
        self.shared_folder = model_folder if pipeline.name == "tuned" else self.folder
        self.outputs: dict[str, Any] = {}
        self._model = _first_source(sources)
        self._overrides = _overrides_of(env, model_folder, self._model)
        self._has_overrides = self._overrides.is_dir()
        self._used: set[Path] = set()
        self._add_stages(has_own_export)
        #: The outputs of the stages that say what they make.
        self.made = {s.makes: self.outputs[s.name] for s in reversed(pipeline.stages) if s.makes}
        self._list_files()
        if env.GetOption("clean"):  # what an earlier `bench` or `tune` left
            clean_with(env, self.objects(), self.folder / "bench", self.folder / "bench.json")
        if env.GetOption("clean") and target.emulator and not variables.given("until"):
            self.emulator()  # an earlier `run` may have built it unasked

    def objects(self) -> list[Any]:
        read = {name for stage in self.pipeline for name in self.pipeline.inputs(stage)}
        objects = [
            self.outputs[s.name] for s in self.pipeline if s.suffix == ".o" and s.name not in read
        ]
        exports = (self.outputs[s.name] for s in self.pipeline if isinstance(s.function, Unpack))
        return [*objects, *(call_object(self.env, export) for export in exports)]

    def inputs(self, stage: Stage) -> list[Any]:
        names = stage.reads or self.pipeline.inputs(stage) or [MODEL]
        groups = (self.sources if name == MODEL else [self.outputs[name]] for name in names)
        return [node for group in groups for node in group]

    def kernel_stages(self) -> list[Stage]:
        """From 'choose' to the kernels' object file. None without schedules, or such a file."""
        stages: list[Stage] = []
        for stage in self.pipeline:
            follows = stages and stages[-1].name in self.pipeline.inputs(stage)
            if follows or isinstance(stage.function, Choose):
                stages.append(stage)
        joins_program = any(
            self.pipeline[name].makes == Makes.PLAN
            for s in stages
            for name in self.pipeline.inputs(s)
        )
        return [] if joins_program else stages

    def emulator(self) -> list[Any]:
        return add_emulator(self.env, self.folder, self.target)

    def _add_stages(self, has_own_export: bool) -> None:
        particular: set[Any] = set()  # the outputs that depend on the target
        for number, stage in enumerate(self.pipeline):
            inputs, name = self.inputs(stage), _file_name(number, stage)
            can_share = stage.shared and particular.isdisjoint(inputs)
            is_apart = can_share and has_own_export
            for folder in [self.shared_folder] * (can_share and not is_apart) + [self.folder]:
                path = folder / name
                override = self._override(stage, path)
                if is_apart and not override:
                    override = self._override(stage, self.shared_folder / name)
                step = override.stage if override else stage
                sources = [*inputs, file_node(self.env, override.copy)] if override else inputs
                if folder == self.folder or not is_taken(step, path, sources):
                    break
            self.outputs[stage.name] = add_rule(
                self.env,
                step,
                path,
                sources,
                cached=not override,
                override=override,
                watch=_has_own_scripts(step),
            )
            self._used |= {override.copy} if override else set()
            if folder == self.folder and not is_apart:
                particular.add(self.outputs[stage.name])

    def _override(self, stage: Stage, path: Path) -> Override | None:
        if self._has_overrides and (copy := self._copy_of(path)).is_file():
            return Override(stage, copy, self._model)
        return None

    def _copy_of(self, path: Path) -> Path:
        return overrides.copy_of(path.relative_to(project().build), self._overrides)

    def _list_files(self) -> None:
        """For the next build, which may number them anew, and for `scons-mlir override`."""
        files = {name: Path(node.abspath) for name, node in self.outputs.items()}
        names = {stage: project().name_of(path) for stage, path in files.items()}
        scripts = self.pipeline.making(Makes.SCRIPTS)
        project().listings[self.folder] = Listing(
            names,
            project().name_of(self._overrides),
            self.target.name,
            names[scripts.name] if scripts else "",
            self._model,
        )
        if self._has_overrides:
            folders = {self._copy_of(f / "any").parent for f in (self.folder, self.shared_folder)}
            warn_of_unused(sorted(folders), self._used, self.folder.name)


def overridden_kernels(
    env: Any, model_folder: Path, target: Target, pipeline: Pipeline, sources: list[Any]
) -> list[str]:
    """Those that the overrides for this target define or call."""
    copies = _overrides_of(env, model_folder, _first_source(sources))
    copies /= _folder_of(model_folder, target, pipeline).relative_to(project().build)
    files = (file for file in copies.glob("*") if file.is_file())
    return sorted({n.decode() for file in files for n in re.findall(_KERNEL, file.read_bytes())})


def _folder_of(model_folder: Path, target: Target, pipeline: Pipeline) -> Path:
    return model_folder / (target.name + ("" if pipeline.name == "tuned" else f"-{pipeline.name}"))


def _overrides_of(env: Any, model_folder: Path, model: str) -> Path:
    usual, name = (
        project().own_folder(env) / overrides.FOLDER,
        model_folder.relative_to(project().build),
    )
    return overrides.folder_for(model, name, usual, project().root) if usual.is_dir() else usual


def _first_source(sources: list[Any]) -> str:
    """The user's file that a model comes from. A shipped model has none."""
    while sources and (rule := project().rules.get(path_of(sources[0]))):
        sources = rule.sources
    if not sources or path_of(sources[0]).is_relative_to(shipped.MODELS):
        return ""
    return os.path.relpath(path_of(sources[0]), project().root)


def _has_own_scripts(stage: Stage) -> bool:
    """They may include others."""
    return isinstance(stage.function, Choose) and bool(stage.function.overrides)


def _file_name(number: int, stage: Stage) -> str:
    return f"{number:02}-{stage.name}{stage.suffix}"
