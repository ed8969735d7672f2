"""Replaces each kernel whose schedule asks for tiles by the code of its blocks.

Upstream's rewrite_matmul_as_mma_sync takes a plain matmul the size of one instruction, and does not
mask. So this is written out, from the kernel's indexing maps.
"""

from dataclasses import dataclass

from scons_mlir.analysis.kernel import Kernel, roles_in
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.cuda.products.tiling import TILES, Tiling
from scons_mlir.backends.gpu.product import Product
from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op


def tiled_product(chip: Chip, function: Op) -> tuple[Product, Tiling]:
    product = Product.of(Kernel.of(function)) if "finish" in roles_in(function.body) else None
    if not product:
        raise UserError(
            f"{function.symbol}: {TILES} is for a matrix product or a convolution that its "
            "schedule leaves whole. Use another schedule."
        )
    tiling = Tiling.of(function).with_room_for(Operands.of(product, chip), chip)
    if fault := tiling.fault(product, chip):
        raise UserError(f"{function.symbol}: {fault}")
    return product, tiling


@dataclass(frozen=True)
class LowerProducts:
    chip: Chip

    def __call__(self, module: Module) -> None:
        from scons_mlir.backends.cuda.products.block import ProductBlock
        from scons_mlir.backends.cuda.work import write_by_block

        for function in module.functions():
            if TILES in function.attributes:
                product, tiling = tiled_product(self.chip, function)
                with write_by_block(module, product.kernel, tiling.threads) as code:
                    block = ProductBlock(code, product, tiling, self.chip)
                    with code.every(block.count) as (number,):
                        block.write(number)
