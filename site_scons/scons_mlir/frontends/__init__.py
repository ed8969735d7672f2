"""Getting from a model's file to linalg on tensors that the `new` toolchain reads."""

from scons_mlir.frontends.eras import TOOLCHAINS
from scons_mlir.frontends.stages import assemble_constants, import_model, lower_tosa, upgrade
from scons_mlir.stage import MODEL, Pipeline, Stage

_OLDER = [name for name in TOOLCHAINS.values() if name != "new"]

IMPORT = Stage("import", function=import_model, needs=_OLDER, shared=True)

CONSTANTS = Stage(
    "constants", function=assemble_constants, reads=[MODEL], needs=_OLDER, suffix=".o", shared=True
)

TOSA_TO_LINALG = Stage(
    "tosa-to-linalg",
    function=lower_tosa,
    reads=["import"],
    needs=_OLDER,
    removes=["tosa"],
    shared=True,
)

UPGRADE = Stage("upgrade", function=upgrade, shared=True)

STAGES = [IMPORT, CONSTANTS, TOSA_TO_LINALG, UPGRADE]


def for_era(pipeline: Pipeline, toolchain: str) -> Pipeline:
    """Names the toolchain that reads the model, so that no other is tried."""
    for name in (IMPORT.name, TOSA_TO_LINALG.name):
        pipeline = pipeline.replace(name, pipeline[name].change(toolchain=toolchain, needs=[]))
    return pipeline.replace(CONSTANTS.name, pipeline[CONSTANTS.name].change(needs=[toolchain]))
