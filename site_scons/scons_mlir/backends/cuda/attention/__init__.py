"""Replaces each attention whose schedule asks for blocks of keys by the code of its blocks."""

from dataclasses import dataclass

from scons_mlir.analysis.kernel import Attention, Kernel, roles_in
from scons_mlir.backends.cuda.attention.tiling import KEY_BLOCKS, THREADS, Tiling
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op, attributes
from scons_mlir.kernels.attention import FuseAttention
from scons_mlir.kernels.renaming import Renaming

FUSE = Renaming(FuseAttention(splits_keys=True))


def tiled_attention(chip: Chip, function: Op) -> tuple[Attention, Tiling]:
    kernel = Kernel.of(function) if "finish" in roles_in(function.body) else None
    if not isinstance(kernel, Attention):
        raise UserError(f"{KEY_BLOCKS} is for an attention that its schedule leaves whole")
    given = attributes.read(function.attributes[KEY_BLOCKS] or "{}")
    numbers = given if isinstance(given, dict) else {}
    tiling = Tiling.of(kernel, chip, *map(numbers.get, ("queries", "keys", "blocks")))
    if fault := tiling.fault(kernel, chip):
        raise UserError(fault)
    return kernel, tiling


@dataclass(frozen=True)
class LowerAttentions:
    chip: Chip

    def __call__(self, module: Module) -> None:
        from scons_mlir.backends.cuda.attention.block import AttentionBlock
        from scons_mlir.backends.cuda.work import write_by_block

        for function in module.functions():
            if KEY_BLOCKS in function.attributes:
                kernel, tiling = tiled_attention(self.chip, function)
                with write_by_block(module, kernel, THREADS) as code:
                    AttentionBlock(code, kernel, tiling, self.chip).write()
