"""The options tf32= and activations=, which let tensor cores take f32 with fewer bits."""

from dataclasses import dataclass, replace

from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.backends.target import Target
from scons_mlir.ir import Module
from scons_mlir.stage import Makes, Pipeline


def with_tf32(target: Target, value: str) -> Target:
    return _marking(target, TF32) if value == "yes" else target


def with_activations(target: Target, value: str) -> Target:
    return _marking(target, BF16) if value == "bf16" else target


def _marking(target: Target, mark: str) -> Target:
    def edit(pipeline: Pipeline) -> Pipeline:
        pipeline = target.edit(pipeline)
        if not (kernels := pipeline.making(Makes.KERNELS)):
            return pipeline
        return pipeline.change(kernels.name, passes=[*kernels.passes, _MarkKernels(mark)])

    return replace(target, edit=edit)


@dataclass(frozen=True)
class _MarkKernels:
    mark: str

    def __call__(self, module: Module) -> None:
        for function in module.functions():
            function.attributes[self.mark] = None
