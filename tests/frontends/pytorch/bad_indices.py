"""A model in which each operator takes its index from its own element of `at`."""

import torch
import torch.nn.functional as F

#: By the name that an error should give.
USES = {
    "__getitem__": lambda x, i: x[i],
    "__setitem__": lambda x, i: written(x.clone(), i),
    "select": lambda x, i: x.select(1, i.item()),
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_bag": lambda x, i: F.embedding_bag(i[None], x),
    "gather": lambda x, i: x.gather(0, i[None]),
    "take": lambda x, i: x.take(i),
    "put": lambda x, i: x.put(i, x[0, :1]),
    "index_select": lambda x, i: x.index_select(1, i),
    "index_add": lambda x, i: x.index_add(0, i, x[:1]),
    "index_fill": lambda x, i: x.index_fill(0, i, 2),
    "scatter_add": lambda x, i: x.scatter_add(0, i[None], x),
    "one_hot": lambda x, i: F.one_hot(i, 3),
    "nll_loss": lambda x, i: F.nll_loss(x[:1], i),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:1], i, x[1]),
    "multi_margin_loss": lambda x, i: F.multi_margin_loss(x[:1], i, weight=x[1]),
    "multilabel_margin_loss": lambda x, i: F.multilabel_margin_loss(x[0, :1], 1 - i),
    "max_unpool1d": lambda x, i: F.max_unpool1d(x[:1, :1], i[None], 2),
}


def written(x, i):
    x[i] = 1
    return x


class BadIndices(torch.nn.Module):
    def forward(self, x, at):
        return [use(x, at[n : n + 1]) for n, use in enumerate(USES.values())]


def model():
    return BadIndices(), (torch.rand(3, 3), torch.ones(len(USES), dtype=torch.int64))
