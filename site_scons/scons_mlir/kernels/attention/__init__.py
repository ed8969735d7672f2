"""Makes one kernel of each attention, in the form that `analysis.attention` describes."""

from dataclasses import dataclass

from scons_mlir.ir import Module


@dataclass(frozen=True)
class FuseAttention:
    #: In all heads and batches together. With fewer, an attention stays several kernels.
    fewest_queries: int = 0

    def __call__(self, module: Module) -> None:
        from scons_mlir.kernels.attention.fusion import fuse_attentions

        for function in module.functions():
            if function.named("math.exp"):
                fuse_attentions(function, self.fewest_queries)
