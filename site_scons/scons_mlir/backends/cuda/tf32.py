"""The option tf32=: f32 is multiplied on tensor cores, which keep 10 bits of each factor's 23."""

from dataclasses import replace

from scons_mlir.backends.cuda import attention
from scons_mlir.backends.gpu.marks import TF32
from scons_mlir.backends.target import Target
from scons_mlir.ir import Module
from scons_mlir.stage import Makes, Pipeline


def with_tf32(target: Target, value: str) -> Target:
    return replace(target, edit=_allow_tf32) if value == "yes" else target


def _allow_tf32(pipeline: Pipeline) -> Pipeline:
    if not (kernels := pipeline.making(Makes.KERNELS)):
        return pipeline
    for stage in pipeline:
        if attention.FUSE in stage.passes:  # its one kernel does not use tensor cores
            passes = [step for step in stage.passes if step != attention.FUSE]
            pipeline = pipeline.change(stage.name, passes=passes)
    return pipeline.change(kernels.name, passes=[*kernels.passes, _mark_kernels])


def _mark_kernels(module: Module) -> None:
    for function in module.functions():
        function.attributes[TF32] = None
