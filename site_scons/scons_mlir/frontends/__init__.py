"""Getting from a model's file to linalg on tensors that the `new` toolchain reads."""

from scons_mlir.frontends.eras import lower_tosa
from scons_mlir.frontends.upgrade import upgrade
from scons_mlir.stage import Pipeline, Stage

TOSA_TO_LINALG = Stage(
    "tosa-to-linalg", function=lower_tosa, needs=["old"], removes=["tosa"], shared=True
)

UPGRADE = Stage("upgrade", function=upgrade, shared=True)

STAGES = [TOSA_TO_LINALG, UPGRADE]


def for_era(pipeline: Pipeline, toolchain: str) -> Pipeline:
    """Names the toolchain that reads the model, so that no other is tried."""
    stage = pipeline[TOSA_TO_LINALG.name]
    return pipeline.replace(stage.name, stage.change(toolchain=toolchain, needs=[]))
