"""Getting from a model's file to linalg on tensors that the `new` toolchain reads."""

from scons_mlir.frontends.mlir.eras import TOOLCHAINS
from scons_mlir.frontends.mlir.stages import assemble_constants, import_model, lower_tosa, upgrade
from scons_mlir.stage import MODEL, Makes, Pipeline, Stage

_OLDER = [name for name in TOOLCHAINS.values() if name != "new"]

IMPORT = Stage("import", function=import_model, needs=_OLDER, shared=True, makes=Makes.IMPORTED)

CONSTANTS = Stage(
    "constants",
    function=assemble_constants,
    reads=[MODEL],
    needs=_OLDER,
    suffix=".o",
    shared=True,
    makes=Makes.CONSTANTS,
)

TOSA_TO_LINALG = Stage(
    "tosa-to-linalg",
    function=lower_tosa,
    reads=["import"],
    needs=_OLDER,
    removes=["tosa"],
    shared=True,
)

UPGRADE = Stage("upgrade", function=upgrade, shared=True, makes=Makes.LINALG)

STAGES = [IMPORT, CONSTANTS, TOSA_TO_LINALG, UPGRADE]


def for_era(pipeline: Pipeline, toolchain: str) -> Pipeline:
    """Names the toolchain that reads the model, so that no other is tried."""
    for stage in pipeline:
        if stage.function in (import_model, lower_tosa):
            pipeline = pipeline.change(stage.name, toolchain=toolchain, needs=[])
        elif stage.function is assemble_constants:
            pipeline = pipeline.change(stage.name, needs=[toolchain])
    return pipeline
