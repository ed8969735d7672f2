"""The numbered files of one pipeline for one target, and their rules."""

from pathlib import Path
from typing import Any

from scons_mlir.backends.target import Target
from scons_mlir.graph.native import link_emulator
from scons_mlir.graph.rule import add_rule, is_taken
from scons_mlir.stage import Pipeline


class Layout:
    def __init__(
        self, env: Any, model_folder: Path, target: Target, pipeline: Pipeline, sources: list[Any]
    ) -> None:
        self.env = env
        self.target = target
        self.pipeline = pipeline
        self.sources = sources
        is_default = pipeline.name == "tuned"
        self.folder = model_folder / (target.name + ("" if is_default else f"-{pipeline.name}"))
        self.shared_folder = model_folder if is_default else self.folder
        self.outputs: dict[str, Any] = {}
        self._add_stages(pipeline)

    def objects(self) -> list[Any]:
        read = {name for stage in self.pipeline for name in self.pipeline.inputs(stage)}
        return [
            self.outputs[s.name] for s in self.pipeline if s.suffix == ".o" and s.name not in read
        ]

    def emulator(self) -> list[Any]:
        emulator = self.target.emulator
        assert emulator
        self._add_stages(Pipeline(self.pipeline.name, [*self.pipeline, *emulator.stages]))
        kernels = self.outputs[emulator.stages[-1].name]
        return link_emulator(self.env, self.folder / "emulator", kernels, emulator)

    def _add_stages(self, pipeline: Pipeline) -> None:
        for number, stage in list(enumerate(pipeline))[len(self.outputs) :]:
            inputs = [self.outputs[name] for name in pipeline.inputs(stage)] or self.sources
            file = f"{number:02}-{stage.name}{stage.suffix}"
            path = self.shared_folder / file
            follows_target = any(Path(node.abspath).parent == self.folder for node in inputs)
            if not stage.shared or follows_target or is_taken(stage, path, inputs):
                path = self.folder / file
            self.outputs[stage.name] = add_rule(self.env, stage, path, inputs)
