"""Saves a program whose sizes have guards, and what its module() makes of many sizes."""

import itertools
import pickle
from pathlib import Path

import torch


class Guarded(torch.nn.Module):
    def forward(self, pair, *rest, squeezed):
        x, y = pair["x"], rest[0]
        is_longer = x.shape[0] + 2 > y.shape[0] and x.shape[0] % 3 != 2
        return x * 2 if is_longer else x, y.sum(), y.amax(), squeezed.squeeze(0).sum(0)


def inputs(x, y, rows):
    counting = [torch.arange(float(size)) for size in (x, y, rows * 2)]
    return ({"x": counting[0]}, counting[1]), {"squeezed": counting[2].view(rows, 2)}


def main():
    shapes = torch.export.ShapesCollection()
    arguments, keywords = inputs(4, 3, 5)
    for tensor in torch.utils._pytree.tree_leaves((arguments, keywords)):
        shapes[tensor] = {0: torch.export.Dim.AUTO}
    program = torch.export.export(Guarded(), arguments, keywords, dynamic_shapes=shapes)
    torch.export.save(program, "net.pt2")
    module, calls = torch.export.load("net.pt2").module(), []
    for sizes in [*itertools.product((0, 1, 3, 5), (0, 1, 4, 5), [2]), (4, 3, 1), (4, 3, 0)]:
        arguments, keywords = inputs(*sizes)
        try:
            results = [each.numpy() for each in module(*arguments, **keywords)]
        except (AssertionError, IndexError, RuntimeError):
            results = None
        given = torch.utils._pytree.tree_leaves((arguments, keywords))
        calls.append(([each.numpy() for each in given], results))
    Path("calls.pickle").write_bytes(pickle.dumps(calls))
