"""Writes net.mlir, whose functions reshape dynamic sizes, and what PyTorch makes of several."""

import math
import pickle
from pathlib import Path

import torch
import torch.nn.functional as F
from torch_mlir import fx

ROWS = [(9,), (6,), (5,), (3,), (2,), (1,)]
PLANES = [(4, 6), (6, 4), (3, 3), (1, 6), (4, 1)]
#: A function and the shapes that it is called with, the example's first.
CASES = {
    "pairs": (lambda x: (x.view(-1, 2).softmax(1).flatten(), x.reshape(-1, 2).sum(1)), PLANES),
    "regrouped": (lambda x: (x.view(-1, 1), x.view(1, -1), x.view(x.shape[::-1]) + 1), PLANES),
    "halves": (lambda x: (x.view(2, -1), x.unflatten(0, (-1, 2))), PLANES),
    "blocks": (lambda x: x.view(-1, 2, 4).sum(1), [(6, 3, 4), (2, 5, 4), (3, 3, 4)]),
    "slices": (lambda x: (x[1:-2], x[::3], x[2:-1:2], x[: x.shape[0] - 7]), ROWS),
    "three": (lambda x: x[-4:-1], ROWS),
    "narrowed": (lambda x: (x.narrow(0, 2, 4), x.narrow(0, -3, 3)), ROWS),
    "split": (lambda x: x.split([3, x.shape[0] - 3]), ROWS),
    "chunks": (lambda x: x.chunk(2), ROWS),
    "squeezed": (lambda x: (x.squeeze(0) + 1, x[:, None].squeeze(1)), PLANES),
    "expanded": (lambda x: (x[:1].expand(x.shape[1], -1), x[:, None].expand(-1, 2, -1)), PLANES),
    "complex": (lambda x: torch.view_as_real(rotated(x).view(-1, 2)[1:].expand(2, -1, 2)), PLANES),
    "modulo": (lambda x: (F.pad(x, (0, -x.shape[0] % 4)), x + (3 - x.shape[0]) // 2), ROWS),
    "ratio": (lambda x: x * (4 / (x.shape[0] - 3)), ROWS),
    "reflected": (lambda x: F.pad(x, (3, 1), mode="reflect"), [(4, 6), (2, 4), (2, 3)]),
    "nearest": (
        lambda x: F.interpolate(x, size=(7, 46)),
        [(2, 2, 9, 14), (2, 2, 7, 23)],
    ),
}


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def rotated(x):
    return torch.view_as_complex(torch.stack([x, -x], -1))


def counting(shape):
    return torch.arange(float(math.prod(shape))).view(shape)


def imported(name, function, x, dims, **options):
    program = torch.export.export(Calling(function), (x,), dynamic_shapes=(dims,))
    module = fx.export_and_import(program, func_name=name, decomposition_table={}, **options)
    return module.body.operations[0].get_asm(use_local_scope=True) + "\n"


def results(function, shape):
    """None if PyTorch raises."""
    try:
        return [y.numpy() for y in torch.utils._pytree.tree_leaves(function(counting(shape)))]
    except (RuntimeError, IndexError, ZeroDivisionError):
        return None


def main():
    text, calls = "", []
    for name, (function, shapes) in CASES.items():
        differs = (len(set(sizes)) > 1 for sizes in zip(*shapes, strict=True))
        dims = [torch.export.Dim.AUTO if each else None for each in differs]
        text += imported(name, function, counting(shapes[0]), dims)
        calls += [(name, counting(shape).numpy(), results(function, shape)) for shape in shapes]
    n = torch.export.Dim("n", min=5, max=99)
    ranged = {"import_symbolic_shape_expressions": True}
    text += imported("ranged", lambda x: x * 2, torch.ones(9, 18), [n, 2 * n], **ranged)
    unsigned = torch.ones(2, dtype=torch.uint32)
    sorting = imported("uint32", lambda x: (x.double(), *x.sort()), unsigned, None)
    for bits in ("16", "32", "64"):  # the importer writes only uint32
        text += sorting.replace("uint32", f"uint{bits}").replace("ui32", f"ui{bits}")
    Path("net.mlir").write_text(text)
    Path("calls.pickle").write_bytes(pickle.dumps(calls))
