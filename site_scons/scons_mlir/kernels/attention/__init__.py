"""Makes one kernel of each attention, in the form that `analysis.attention` describes."""

from dataclasses import dataclass

from scons_mlir.ir import Module


@dataclass(frozen=True)
class FuseAttention:
    #: Whether the back end shares the keys among its threads, as few queries and many keys need.
    splits_keys: bool = False

    def __call__(self, module: Module) -> None:
        from scons_mlir.kernels.attention.fusion import fuse_attentions

        for function in module.functions():
            if function.named("math.exp"):
                fuse_attentions(function, self.splits_keys)
