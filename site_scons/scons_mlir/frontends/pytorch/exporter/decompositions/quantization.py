"""PyTorch's own definitions. torch-mlir would fuse these into products, and round their bias."""

import torch
from torch.ao.quantization.fx import _decomposed

from .registry import decomposes

for _verb in ("quantize", "dequantize"):
    for _name in (f"{_verb}_per_tensor", f"{_verb}_per_channel"):
        _packet = getattr(torch.ops.quantized_decomposed, _name)
        for _overload in _packet.overloads():
            _function = getattr(_decomposed, f"{_name}_{_overload}".removesuffix("_default"))
            decomposes(getattr(_packet, _overload))(_function)
