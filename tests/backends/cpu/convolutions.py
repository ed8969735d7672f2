"""Depthwise, grouped and transposed convolutions, with the reshapes around them."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Excited(nn.Module):
    def forward(self, x):
        return x * x.mean((2, 3), keepdim=True).sigmoid()


class Shuffled(nn.Module):
    def forward(self, x):
        return x.unflatten(1, (4, -1)).transpose(1, 2).flatten(1, 2)


def block(groups, stride=1):
    grouped = nn.Conv2d(48, 48, 3, stride, 1, groups=groups)
    return [grouped, nn.BatchNorm2d(48), nn.ReLU()]


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Conv2d(3, 48, 3, padding=1)
        self.open = nn.ModuleList(
            [
                nn.Sequential(*block(48), nn.Conv2d(48, 48, 5, 2, 4, 2, groups=48)),
                nn.Sequential(*block(12), Excited(), *block(3, 2), Shuffled(), *block(24)),
            ]
        )
        self.fixed = nn.ModuleList(
            [
                nn.Sequential(*block(6), nn.GroupNorm(4, 48), nn.PixelShuffle(2)),
                nn.Sequential(nn.ConvTranspose2d(48, 16, 4, 2, 1), nn.Flatten(2)),
                nn.ConvTranspose2d(48, 9, 3, 2, 1, output_padding=(1, 0)),
                nn.ConvTranspose2d(48, 8, (1, 4), (2, 3), (0, 2), dilation=(1, 2)),
                nn.ConvTranspose2d(48, 6, (7, 8), (4, 6), 1, groups=3, dilation=(3, 4)),
                nn.Sequential(nn.Flatten(2), nn.Conv1d(48, 48, 7, groups=48)),
            ]
        )
        self.large = nn.Conv2d(3, 3, 3, padding=(1, 2), groups=3)
        for norm in (each for each in self.modules() if isinstance(each, nn.BatchNorm2d)):
            nn.init.normal_(norm.running_mean), nn.init.uniform_(norm.running_var, 0.5, 2)

    def forward(self, x, y):
        large = self.large(functional.pad(y.repeat(1, 1, 30, 24).exp(), (0, 1, 2, 0), value=3))
        x, y = self.first(x), self.first(y)
        return *(net(x) for net in self.open), *(net(y) for net in self.fixed), large


def inputs(batch):
    return torch.randn(batch, 3, 10, 13), torch.randn(1, 3, 11, 14)


def model():
    return Convolutions(), inputs(2), ({0: torch.export.Dim("batch", min=1)}, None)


def save_cases():
    with torch.no_grad():
        for batch in (1, 3):
            net, given = Convolutions().eval(), inputs(batch)
            np.savez(f"{batch}.npz", *given, *net(*given))
