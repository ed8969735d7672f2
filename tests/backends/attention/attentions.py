"""Attention in many spellings. test_attention.py builds the model, and has PyTorch run it."""

import math

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention as attend

BATCH, HEADS, DEPTH = 2, 4, 10


def eager(q, k, v, mask=0.0):
    """As transformers writes it. A row that is masked whole gives NaN."""
    return (torch.softmax(q @ k.transpose(2, 3) * 0.3 + mask, -1) @ v).transpose(1, 2).flatten(2)


class Attentions(torch.nn.Module):
    def forward(self, q, k, v, allowed, bias, padding, x):
        halves = (each.bfloat16() for each in (q, k, v))
        fixed = x.view(1, 53, 3, 16).transpose(1, 2)
        capped = torch.softmax(torch.tanh(fixed @ fixed.mT / 9) * 9, -1)
        shown = torch.softmax(fixed[:, :1] @ fixed[:, 1:2].mT, -1)
        return (
            attend(q, k, v),
            attend(q, k, v, is_causal=True, scale=0.5),
            attend(q, k, v, allowed),
            attend(q, k, v, bias),
            attend(q, k[:, :2], v[:, :2], padding[:, None, None], enable_gqa=True),
            attend(*halves, is_causal=True).float(),
            eager(q * 2, k, v, bias),
            eager(q * 3, k, v, torch.where(allowed, 0, -math.inf)),
            attend(fixed, fixed + 1, fixed + 2, is_causal=True),
            capped @ fixed,
            # These two are no attention: the shares are a result too, or are along the queries.
            shown @ fixed[:, 2:],
            shown,
            torch.softmax(fixed @ (fixed + 3).mT, -2) @ fixed,
        )


def inputs(queries, keys):
    torch.manual_seed(0)
    q, k = (torch.randn(BATCH, HEADS, length, DEPTH) for length in (queries, keys))
    v = torch.randn(BATCH, HEADS, keys, 13)
    allowed, bias = torch.rand(BATCH, 1, queries, keys) < 0.7, torch.randn(HEADS, queries, keys)
    padding = torch.arange(keys) < torch.tensor([[keys], [keys // 3]])
    return [q, k, v, allowed, bias, padding, torch.randn(1, 53, 48)]


def spoiled():
    q, _, v, allowed, bias, *_ = given = inputs(70, 200)
    allowed[0, 0, 3] = allowed[1, 0, :, :150] = allowed[1, 0, 32:] = False
    bias[0, 5] = bias[1, 6, :130] = -math.inf
    bias[2, 7, 140], bias[3, 8] = math.inf, torch.finfo().min
    q[0, 0, 9, 1], q[0, 1, 10] = math.nan, q[0, 1, 10] * 1000
    v[1, 0, 199, 2], v[1, 1, 2, 3], v[0, 3, 190, 0] = math.inf, math.nan, -math.inf
    return given


def model():
    batch, m, n = (torch.export.Dim(name, min=1) for name in ("batch", "m", "n"))
    by_key = {0: batch, 2: n}
    axes = [
        {0: batch, 2: m},
        by_key,
        by_key,
        {0: batch, 2: m, 3: n},
        {1: m, 2: n},
        {0: batch, 1: n},
    ]
    return Attentions(), tuple(inputs(19, 23)), (*axes, None)


class Heads(torch.nn.Module):
    def forward(self, q, k):
        return tuple(attend(q[..., :n], k[..., :n], k[..., :n]) for n in (64, 80, 128, 256))


def heads():
    m, n = (torch.export.Dim(name, min=1) for name in "mn")
    return Heads(), (torch.randn(1, 8, 19, 256), torch.randn(1, 8, 23, 256)), ({2: m}, {2: n})


class Halves(torch.nn.Module):
    def forward(self, q, k, v):
        def narrow(type, depth):
            return attend(*(x[..., :depth].to(type) for x in (q, k, v))).float()

        return narrow(torch.bfloat16, 40), narrow(torch.bfloat16, 100), narrow(torch.float16, 64)


def halves():
    m, n = (torch.export.Dim(name, min=1) for name in "mn")
    example = tuple(torch.randn(1, 2, length, 128) for length in (19, 23, 23))
    return Halves(), example, ({2: m}, {2: n}, {2: n})


class Edges(torch.nn.Module):
    def forward(self, q, k, allowed, bias):
        nothing = k[:, :, :0]
        return (
            attend(q, k, k, allowed, is_causal=True),
            attend(q, k, k, bias, is_causal=True),
            attend(q.where(q < 2, -math.inf), k.abs(), k),
            attend(q, nothing, nothing),
        )


def edges():
    torch.manual_seed(0)
    q, k, bias = torch.randn(1, 2, 16, 8), torch.randn(1, 2, 16, 8), torch.randn(16, 16)
    return Edges(), (q, k, bias > -0.5, bias)


def save_cases():
    cases = {"long": inputs(75, 301), "single": inputs(1, 1), "spoiled": spoiled()}
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        for name, given in cases.items():
            np.savez(f"{name}.npz", *given, *Attentions()(*given))
    module, given = edges()
    np.savez("edges.npz", *given, *module(*given))
