"""How the torch dialect writes PyTorch's types. The importer's tables lack two that it has."""

import functools

import numpy as np
import torch
from torch_mlir import ir
from torch_mlir.extras import fx_importer

SPELLINGS = fx_importer.TORCH_DTYPE_TO_MLIR_TYPE_ASM
NUMBERS = fx_importer.TORCH_DTYPE_TO_INT

for _dtype, _bits, _number in ((torch.uint16, 16, 27), (torch.uint64, 64, 29)):
    SPELLINGS[_dtype], NUMBERS[_dtype] = f"ui{_bits}", _number
    fx_importer.TORCH_DTYPE_TO_NPY_TYPE[_dtype] = getattr(np, f"uint{_bits}")
    fx_importer.TORCH_DTYPE_TO_MLIR_TYPE[_dtype] = functools.partial(
        ir.IntegerType.get_unsigned, _bits
    )
