"""Losses whose kernels skip a term that is NaN, where PyTorch's rules keep it."""

from typing import Any

import torch

from .. import primitives
from .registry import decomposes

aten = torch.ops.aten


def _reduced(losses: Any, reduction: int, x: Any) -> Any:
    return (lambda: losses.view(x.shape[:-1]), losses.mean, losses.sum)[reduction]()


@decomposes(aten.multi_margin_loss.default)
def _multi_margin(
    x: Any, target: Any, p: Any = 1, margin: Any = 1, weight: Any = None, reduction: int = 1
) -> Any:
    scores, chosen = torch.atleast_2d(x), target.view(-1, 1)
    excess = margin - scores.gather(1, chosen) + scores
    terms = excess**p if weight is None else excess**p * weight.flatten()[chosen]
    counts = (excess > 0) & (torch.arange(scores.shape[1]) != chosen)
    losses = torch.where(counts, terms, 0).mean(1)
    return losses.view(target.shape) if reduction == 0 else _reduced(losses, reduction, x)


@decomposes(aten.multilabel_margin_loss_forward.default)
def _multilabel_margin(x: Any, target: Any, reduction: int) -> Any:
    """A row's labels end at its first -1."""
    scores, labels = torch.atleast_2d(x, target)
    is_label = (labels < 0).cumsum(1) == 0
    labels = labels.masked_fill(labels == -1, 0)  # those after the end are checked too
    labels = primitives.checked_index(labels, scores.shape[1], wraps=False)
    is_class = (labels.unsqueeze(2) == torch.arange(scores.shape[1])) & is_label.unsqueeze(2)
    is_target = is_class.any(1)
    excess = 1 - scores.gather(1, labels).unsqueeze(2) + scores.unsqueeze(1)
    counts = (excess > 0) & is_label.unsqueeze(2) & ~is_target.unsqueeze(1)
    losses = torch.where(counts, excess, 0).sum((1, 2)) / scores.shape[1]
    return _reduced(losses, reduction, x), is_target.to(x.dtype).view(target.shape)
