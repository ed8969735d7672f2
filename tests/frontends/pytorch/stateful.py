"""Models that write to their buffers, and what PyTorch gives for a run of calls."""

import pickle
from pathlib import Path

import numpy as np
import torch
from torch import nn


class Delay(nn.Module):
    """It assigns its input and another buffer, and returns what it has replaced."""

    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.randn(4))
        self.register_buffer("before", torch.randn(4))

    def forward(self, x):
        oldest, self.before, self.last = self.before, self.last, x
        self.only_written = x + 1
        return oldest


class Forms(nn.Module):
    """Each way to update a buffer, from starting values that are not zeros."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(4))
        for name in ("total", "assigned", "left", "right", "previous", "ring"):
            self.register_buffer(name, torch.randn(4))
        self.register_buffer("rows", torch.randn(2, 8, 4), persistent=False)
        self.register_buffer("count", torch.tensor(1))
        self.register_buffer("wraps", torch.tensor([250, 3], dtype=torch.uint8))
        self.register_buffer("seen", torch.tensor([True, False, False, False]))
        self.register_buffer("table", torch.zeros(4))
        self.is_filled = False

    def fill(self):
        self.table += torch.arange(4)
        self.is_filled = True

    def forward(self, x):
        if not self.is_filled:
            self.fill()
        self.total += x.sum(0) * self.scale
        self.assigned = (self.assigned + x[0]).tanh()
        left, previous, rows = self.left.clone(), self.previous.clone(), self.rows * 2
        self.left.copy_(self.right)
        self.right.copy_(left)
        self.previous.copy_(x[-1])
        self.ring.copy_(self.ring.roll(1))
        self.rows[1, self.count + torch.arange(x.shape[0])] = x
        self.rows[0, 2:4, 1] += 1
        self.count += x.shape[0]
        self.wraps += 3
        self.seen |= x[0] > 1
        mixed = self.assigned + self.left * self.ring + self.table
        return self.total, mixed, previous, rows + self.rows, self.count, self.wraps, self.seen


def forms():
    torch.manual_seed(0)
    return Forms(), (torch.randn(2, 4),), {"x": {0: torch.export.Dim("rows", min=1, max=4)}}


def llama():
    torch.manual_seed(0)
    from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    config = LlamaConfig(
        vocab_size=50,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
    )
    net = LlamaForCausalLM(config)
    net.generation_config = GenerationConfig(use_cache=True, cache_implementation="static")
    inputs = {"input_ids": torch.tensor([[1, 2, 3]]), "cache_position": torch.arange(3)}
    length = torch.export.Dim("length", min=1, max=16)
    shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
    return TorchExportableModuleWithStaticCache(net, 1, 19), inputs, shapes


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.register_buffer("kept", torch.ones(4))

    def store(self, x):
        self.kept += self.layer(x).cumsum(0)

    def recall(self, x):
        return self.layer(x).cumsum(0) * self.kept


class Layers(nn.Module):
    """One cache for all layers, in which each sequence has its own position."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(2, 2, 3, 19, 4))

    def forward(self, x, positions):
        for layer in self.cache:
            layer[torch.arange(2), :, positions] = x
            x = (layer * x.unsqueeze(2)).sum(2).tanh()
        return x


def entries():
    torch.manual_seed(0)
    memory, x = Memory(), torch.randn(4)
    return {
        "store": (memory.store, x),
        "recall": (memory.recall, x),
        "reset": (nn.Linear(4, 2), x),
        "layers": (Layers(), torch.randn(2, 3, 4), torch.tensor([0, 5])),
        "delay": (nn.Sequential(Delay()), x),
        "forward": forms(),
        "llama": llama(),
    }


def save_expectations():
    net, example, shapes = forms()
    _record("forms", [(net, torch.randn(rows, 4)) for rows in (2, 1, 3)])
    (net := forms()[0]).fill()
    torch.export.save(torch.export.export(net, example, dynamic_shapes=shapes), "saved.pt2")

    made = entries()
    net, ids = made["llama"][0].model.eval(), torch.randint(50, (1, 8))
    np.savez("llama", ids=ids, logits=net(ids, use_cache=False).logits.detach())

    calls = [made[name] for name in ("recall", "store", "store", "recall", "reset", "layers")]
    calls += [(made["layers"][0], torch.randn(2, 3, 4), torch.tensor([1, 0]))]
    _record("entries", [*calls, *((made["delay"][0], x) for x in torch.randn(3, 4))])


def _record(file, calls):
    """Each call is a function and its arguments."""
    recorded = []
    with torch.no_grad():
        for function, *arguments in calls:
            results = torch.utils._pytree.tree_leaves(function(*arguments))
            tensors = arguments, filter(torch.is_tensor, results)
            recorded.append([[x.numpy().copy() for x in each] for each in tensors])
    Path(f"{file}.pickle").write_bytes(pickle.dumps(recorded))
