"""ResNet-18 in plain PyTorch, as a GPU machine may have neither timm nor torchvision."""

from typing import Any

import torch
from torch import nn


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> list[Any]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.path = nn.Sequential(
            *_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *_convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Sequential(*_convolution(inputs, outputs, 1, 2) if stride > 1 else [])

    def forward(self, x: Any) -> Any:
        return torch.relu_(self.path(x) + self.shortcut(x))


def resnet18(width: int) -> Any:
    """The published one has a width of 64. The weights are random, batch norm's too."""
    widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    net = nn.Sequential(
        *_convolution(3, width, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], 1000),
    )
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):
            for scale in (layer.weight, layer.running_var):
                nn.init.uniform_(scale, 0.5, 1)
            for shift in (layer.bias, layer.running_mean):
                nn.init.normal_(shift, std=0.2)
    return net.eval()
