"""A timm checkpoint's own model: from a normalised image to the logits of its classes."""

from typing import Any

import timm
import torch


def model(checkpoint: str) -> Any:
    module = timm.create_model(f"local-dir:{checkpoint}", pretrained=True)
    return module, torch.randn(1, *module.pretrained_cfg["input_size"])
