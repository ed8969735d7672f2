"""The step-by-step recipe that people follow by hand: whole-module stages, on host memory."""

from scons_mlir import frontends
from scons_mlir.analysis.parallel import mapping_of
from scons_mlir.backends.reference import bufferize, lowering
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError
from scons_mlir.ir import Module
from scons_mlir.stage import Pipeline

NAMES = ["reference", "reference-inner", "reference-legacy", "reference-gpu-first"]


def pipeline(name: str, target: Target, *, owns_buffers: bool = False) -> Pipeline:
    """`owns_buffers`: the file has memrefs of its own, so it decides when they are freed."""
    if not target.host_device:
        raise UserError(
            "the reference pipelines, which also build files that have memrefs or print, have no "
            f"stages for {target.name}. Use target=cpu or an NVIDIA target."
        )
    later = target.reference_stages() if target.reference_stages else lowering.FOR_CPU
    if name == "reference-legacy":
        *early, upgrade = frontends.STAGES
        middle = [bufferize.legacy(owns_buffers), upgrade, bufferize.legacy_loops(owns_buffers)]
        return frontends.for_era(Pipeline(name, [*early, *middle, *later]), "old")
    variant = bufferize.INNER if name == "reference-inner" else bufferize.ONE_SHOT
    if name == "reference-gpu-first" and target.reference_stages:
        variant = bufferize.GPU_FIRST
    return Pipeline(name, [*frontends.STAGES, bufferize.stage(variant, owns_buffers), *later])


def in_place_of_tuned(target: Target, *, owns_buffers: bool) -> Pipeline:
    """For a file that the tuned stages cannot take. It keeps their name, and so their folder."""
    stages = pipeline("reference", target, owns_buffers=owns_buffers)
    first = stages.stages[len(frontends.STAGES)]
    announced = first.change(passes=[*first.passes, _announce])
    return Pipeline("tuned", stages.replace(first.name, announced).stages)


def refusing_mappings(stages: Pipeline) -> Pipeline:
    """For a user's build. As the judge of `check`, these stages may run any loop in order."""
    bufferizing = next(stage for stage in stages if stage not in frontends.STAGES and stage.passes)
    return stages.change(bufferizing.name, passes=[*bufferizing.passes, _refuse_mappings])


def _refuse_mappings(module: Module) -> None:
    for mapping in filter(None, map(mapping_of, module.walk())):
        raise UserError(
            f"the reference stages, which also build files with memrefs, do not obey {mapping}. "
            "Map the loop with transform.gpu.map_forall_to_blocks, or build a model on tensors "
            "with the tuned pipeline."
        )


def _announce(module: Module) -> None:
    module.notes.append(
        "this file has memrefs or GPU code of its own, or prints, so it goes through the reference "
        "stages; the tuned ones start from tensors"
    )
