"""Networks in plain PyTorch, as a GPU machine may have no package of models. Weights are random."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> list[Any]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, stride: int, is_bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if is_bottleneck else width
        first = [*_convolution(inputs, width, 1), nn.ReLU(inplace=True)] if is_bottleneck else []
        self.path = nn.Sequential(
            *first,
            *_convolution(width if is_bottleneck else inputs, width, 3, stride),
            nn.ReLU(inplace=True),
            *_convolution(width, self.outputs, 1 if is_bottleneck else 3),
        )
        widening = _convolution(inputs, self.outputs, 1, stride) if inputs != self.outputs else []
        self.shortcut = nn.Sequential(*widening)

    def forward(self, x: Any) -> Any:
        return torch.relu_(self.path(x) + self.shortcut(x))


def resnet(depths: list[int], is_bottleneck: bool, width: int) -> Any:
    """The published ones have a width of 64."""
    blocks, channels = [], width
    for level, depth in enumerate(depths):
        for number in range(depth):
            stride = 2 if level and not number else 1
            blocks.append(Residual(channels, width << level, stride, is_bottleneck))
            channels = blocks[-1].outputs
    net = nn.Sequential(
        *_convolution(3, width, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *blocks,
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(channels, 1000),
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


class Attention(nn.Module):  # type: ignore[misc]
    def forward(self, qkv: Any) -> Any:
        return functional.scaled_dot_product_attention(*qkv)


class EncoderLayer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.o = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Any) -> Any:
        projected = (each(x) for each in (self.q, self.k, self.v))
        by_head = (each.unflatten(2, (self.heads, -1)).transpose(1, 2) for each in projected)
        mixed = functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        x = self.first_norm(x + self.o(mixed))
        return self.second_norm(x + self.mlp(x))


def bert(layers: int, width: int, heads: int) -> Any:
    """Its encoder, which takes the embeddings."""
    return nn.Sequential(*(EncoderLayer(width, heads) for _ in range(layers))).eval()


NETWORKS: dict[str, Any] = {"resnet": resnet, "bert": bert, "attention": Attention}
