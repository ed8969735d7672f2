"""The smallest example: the product of two matrices."""

from typing import Any

import torch


class Matmul(torch.nn.Module):  # type: ignore[misc]
    def forward(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return left @ right


def model() -> Any:
    return Matmul(), (torch.randn(128, 256), torch.randn(256, 64))
