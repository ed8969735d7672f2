"""The user's leave to multiply f32 on tensor cores, which keep 10 bits of each factor's 23."""

from scons_mlir.ir import Module
from scons_mlir.stage import Pipeline

#: On a kernel.
TF32 = "scons_mlir.tf32"


def allow_tf32(pipeline: Pipeline) -> Pipeline:
    """A pipeline without scheduled CUDA kernels stays as it is."""
    if not {"kernels", "schedule", "nvvm"} <= {stage.name for stage in pipeline}:
        return pipeline
    return pipeline.change("kernels", passes=[*pipeline["kernels"].passes, _mark_kernels])


def allows_tf32(pipeline: Pipeline) -> bool:
    return any(_mark_kernels in stage.passes for stage in pipeline)


def _mark_kernels(module: Module) -> None:
    for function in module.functions():
        function.attributes[TF32] = None
