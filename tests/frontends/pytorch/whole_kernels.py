"""Scatters, sorts and scans, at lengths that reach each of their kernels."""

import torch

#: Of `x`, which takes more than one heap and several runs of a scan.
LONG = 33001


class Whole(torch.nn.Module):
    def forward(self, x, keys, rows, edges):
        nodes = rows.new_zeros(300, 20)
        spread = edges.view(-1, 1).expand_as(rows)
        top, order = x.topk(5), keys.sort(dim=0, descending=True, stable=True)
        return {
            "top": top.values,
            "top_places": top.indices[1],  # PyTorch may choose any of the other row's ties
            "argsort": x.argsort(stable=True),
            "descending": order.values,
            "descending_places": order.indices,
            "cumsum": x.nan_to_num(1, 1, 1).cumsum(-1),
            "cummax": keys.cummax(0).values,
            "messages": nodes.index_add(
                0, edges, x[1, :1] * rows[keys[:, 0].abs() % rows.shape[0]]
            ),
            "amax": nodes.scatter_reduce(0, spread, rows, "amax", include_self=False),
            "last": nodes[:, :2].scatter(0, keys % 300, rows[:, :2]),
        }


def inputs(length, count):
    torch.manual_seed(length)
    x = torch.randn(2, length)
    x[0] = x[0].round()  # ties, and zeros of both signs
    x[0, :: length // 2 + 1] = torch.nan
    x[0, 1:4] = torch.tensor([torch.inf, -torch.inf, torch.inf])[: max(length - 1, 0)]
    keys = torch.randint(-9, 9, (count, 2)) << torch.tensor([0, 59])
    return x, keys, torch.randn(count, 20), torch.randint(300, (count,))


def model():
    return Whole(), inputs(LONG, 700)


def with_open_sizes():
    length, count = torch.export.Dim("length", min=5), torch.export.Dim("count")
    return Whole(), inputs(9, 7), {}, [{1: length}, {0: count}, {0: count}, {0: count}]
