"""Replaces each attention whose schedule asks for blocks of keys by the code of its blocks."""

from scons_mlir.analysis.kernel import Attention, Kernel, roles_in
from scons_mlir.backends.cuda.attention.tiling import GROUPS, KEY_BLOCKS, LANES, Tiling
from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op, attributes
from scons_mlir.kernels.attention import FuseAttention
from scons_mlir.kernels.renaming import Renaming

#: Fewer queries would leave most of a GPU idle, and have few scores to store.
FUSE = Renaming(FuseAttention(fewest_queries=1024))


def tiled_attention(function: Op) -> tuple[Attention, Tiling]:
    kernel = Kernel.of(function) if "finish" in roles_in(function.body) else None
    if not isinstance(kernel, Attention):
        raise UserError(f"{KEY_BLOCKS} is for an attention that its schedule leaves whole")
    given = attributes.read(function.attributes[KEY_BLOCKS] or "{}")
    numbers = given if isinstance(given, dict) else {}
    tiling = Tiling.of(kernel, numbers.get("queries"), numbers.get("keys"))
    if fault := tiling.fault:
        raise UserError(fault)
    return kernel, tiling


def lower_attentions(module: Module) -> None:
    from scons_mlir.backends.cuda.attention.block import AttentionBlock
    from scons_mlir.backends.cuda.work import write_by_block

    for function in module.functions():
        if KEY_BLOCKS in function.attributes:
            kernel, tiling = tiled_attention(function)
            with write_by_block(module, kernel, GROUPS * LANES) as code:
                AttentionBlock(code, kernel, tiling).write()
