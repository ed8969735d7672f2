"""A learned right-hand side: from each cell's six unknowns to their rates of change."""

import torch
from torch import nn


def model():
    torch.manual_seed(0)
    layers = nn.Linear(6, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 6)
    cells = torch.export.Dim("cells")
    return nn.Sequential(*layers).double(), torch.randn(32, 6).double(), ({0: cells},)
