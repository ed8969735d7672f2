"""Layers as people quantise them by hand, side by side. Each result has its own weights."""

import torch
from torch.nn import functional


def integers(low, high, *shape, dtype=torch.int8):
    return torch.randint(low, high + 1, shape).to(dtype)


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        buffers = {
            "by_row": integers(-128, 127, 520, 512),
            "row_scales": torch.rand(520, 1) / 100,
            "bias": torch.randn(520),
            "by_group": integers(0, 255, 48, 8, 64, dtype=torch.uint8),
            "group_scales": (torch.rand(48, 8, 1) / 100).half(),
            "zeros": integers(100, 150, 48, 8, 1, dtype=torch.uint8),
            "by_column": integers(-128, 127, 512, 37),
            "narrow": integers(-128, 127, 5, 512),
            "odd": integers(-128, 127, 32, 50),
            "nibbles": integers(0, 255, 64, 256, dtype=torch.uint8),
            "filters": integers(-128, 127, 96, 96, 3, 3),
            "filter_scales": torch.rand(96, 1, 1, 1) / 100,
        }
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, x, image):
        grouped = (self.by_group.float() - self.zeros.float()) * self.group_scales.float()
        halves = torch.stack([self.nibbles & 15, self.nibbles >> 4], -1).reshape(64, 512)
        return (
            functional.linear(x, self.by_row.float() * self.row_scales, self.bias).relu(),
            functional.linear(x, grouped.reshape(48, 512)),
            x @ self.by_column.float() * 0.01,
            functional.linear(x, self.narrow.float() / 64),
            functional.linear(x[:, :50], self.odd.float() / 64),
            functional.linear(x, (halves.float() - 8) / 8),
            functional.conv2d(image, self.filters.float() * self.filter_scales, padding=1),
        )


def model():
    x = torch.randn(30, 512)
    x[1], x[2], x[3, ::50] = 0, x[2] * 1e-20, 300
    rows = torch.export.Dim("rows", min=1)
    return Layers(), (x, torch.randn(1, 96, 8, 8)), ({0: rows}, None)
