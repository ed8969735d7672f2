"""Ordinary networks, as their libraries define them. They run in the `torch` toolchain's Python.

The weights are random, as speed does not depend on them. Each function returns a module and its
inputs by name, and gives the same ones on every call.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Case = tuple[Any, dict[str, Any]]


def _seeded(make: Callable[[], Case]) -> Callable[[], Case]:
    @functools.wraps(make)
    def seeded() -> Case:
        torch.manual_seed(0)
        module, inputs = make()
        norms = [each for each in module.modules() if isinstance(each, nn.BatchNorm2d)]
        module.eval()
        for norm in norms:  # or the activations would shrink to subnormal numbers
            norm.train().momentum = 1
        with torch.no_grad():
            if norms:
                module(**inputs)
        return module.eval(), inputs

    return seeded


def _vision(name: str, batch: int = 1) -> Case:
    import torchvision

    return torchvision.models.get_model(name), {"x": torch.randn(batch, 3, 224, 224)}


def _timm(name: str) -> Case:
    import timm

    return timm.create_model(name), {"x": torch.randn(1, 3, 224, 224)}


class _FirstResult(nn.Module):  # type: ignore[misc]
    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Any, mask: Any = None) -> Any:
        return (self.inner(x) if mask is None else self.inner(x, attention_mask=mask))[0]


@_seeded
def encoder() -> Case:
    """MiniLM's shape, on a padded batch of 4 by 512 tokens."""
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    mask = torch.arange(512) < torch.tensor([[512], [400], [480], [300]])
    inputs = {"x": torch.randint(1000, 20000, (4, 512)), "mask": mask.long()}
    return _FirstResult(BertModel(config, add_pooling_layer=False)), inputs


@_seeded
def whisper_encoder() -> Case:
    """The encoder of whisper-tiny, on 30 seconds."""
    from transformers import WhisperConfig, WhisperModel

    return _FirstResult(WhisperModel(WhisperConfig()).encoder), {"x": torch.randn(1, 80, 3000)}


@_seeded
def vit() -> Case:
    return _timm("vit_small_patch16_224")


@_seeded
def convnext() -> Case:
    return _timm("convnext_nano")


@_seeded
def mobilenet() -> Case:
    return _vision("mobilenet_v2")


@_seeded
def efficientnet() -> Case:
    return _vision("efficientnet_b0", batch=4)


@_seeded
def resnext() -> Case:
    return _vision("resnext50_32x4d")


@_seeded
def densenet() -> Case:
    return _vision("densenet121")


def _convolutions(taken: int, made: int) -> Any:
    return nn.Sequential(
        *(nn.Conv2d(taken, made, 3, padding=1), nn.GroupNorm(8, made), nn.SiLU()),
        *(nn.Conv2d(made, made, 3, padding=1), nn.GroupNorm(8, made), nn.SiLU()),
    )


class _UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128]
        self.down = nn.ModuleList(map(_convolutions, [3, *widths], widths))
        self.middle = _convolutions(128, 256)
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, stride=2) for n in widths[::-1])
        self.up = nn.ModuleList(_convolutions(2 * n, n) for n in widths[::-1])
        self.last = nn.Conv2d(32, 4, 1)

    def forward(self, x: Any) -> Any:
        skipped = []
        for step in self.down:
            skipped.append(step(x))
            x = nn.functional.max_pool2d(skipped[-1], 2)
        x = self.middle(x)
        for widen, step in zip(self.widen, self.up, strict=True):
            x = step(torch.cat([skipped.pop(), widen(x)], 1))
        return self.last(x)


@_seeded
def unet() -> Case:
    return _UNet(), {"x": torch.randn(1, 3, 128, 128)}


@_seeded
def generator() -> Case:
    """DCGAN's, for 8 images of 64 by 64."""
    layers = [nn.ConvTranspose2d(100, 512, 4, bias=False)]
    for taken, made in ((512, 256), (256, 128), (128, 64), (64, 3)):
        layers += [nn.BatchNorm2d(taken), nn.ReLU()]
        layers.append(nn.ConvTranspose2d(taken, made, 4, 2, 1, bias=False))
    return nn.Sequential(*layers, nn.Tanh()), {"input": torch.randn(8, 100, 1, 1)}


class _GraphNetwork(nn.Module):  # type: ignore[misc]
    """GraphSAGE, with the mean of the neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
        self.others = nn.ModuleList(nn.Linear(64, 64, bias=False) for _ in range(3))

    def forward(self, x: Any, edges: Any) -> Any:
        source, target = edges
        degree = x.new_zeros(len(x)).scatter_add(0, target, x.new_ones(len(target))).clamp(min=1)
        for own, others in zip(self.own, self.others, strict=True):
            sums = torch.zeros_like(x).scatter_add(0, target[:, None].expand(-1, 64), x[source])
            x = (own(x) + others(sums / degree[:, None])).relu()
        return x


@_seeded
def graph() -> Case:
    inputs = {"x": torch.randn(10_000, 64), "edges": torch.randint(10_000, (2, 100_000))}
    return _GraphNetwork(), inputs


class _Retrieval(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("documents", nn.functional.normalize(torch.randn(20_000, 384)))

    def forward(self, queries: Any) -> Any:
        return tuple((nn.functional.normalize(queries) @ self.documents.T).topk(10))


@_seeded
def retrieval() -> Case:
    return _Retrieval(), {"queries": torch.randn(16, 384)}


@_seeded
def lstm() -> Case:
    return _FirstResult(nn.LSTM(128, 256, 2, batch_first=True)), {"x": torch.randn(8, 64, 128)}


class _Recommender(nn.Module):  # type: ignore[misc]
    """As DLRM: bags of embeddings, their products with each other, and two perceptrons."""

    def __init__(self) -> None:
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(20_000, 64, mode="sum") for _ in range(8))
        self.bottom = nn.Sequential(nn.Linear(13, 256), nn.ReLU(), nn.Linear(256, 64), nn.ReLU())
        self.top = nn.Sequential(
            *(nn.Linear(64 + 81, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 1))
        )

    def forward(self, dense: Any, ids: Any) -> Any:
        first = self.bottom(dense)
        vectors = torch.stack([first, *(bag(ids[n]) for n, bag in enumerate(self.bags))], 1)
        return self.top(torch.cat([first, (vectors @ vectors.transpose(1, 2)).flatten(1)], 1))


@_seeded
def recommender() -> Case:
    inputs = {"dense": torch.randn(512, 13), "ids": torch.randint(20_000, (8, 512, 10))}
    return _Recommender(), inputs


@_seeded
def shufflenet() -> Case:
    return _vision("shufflenet_v2_x1_0")


@_seeded
def swin() -> Case:
    return _timm("swin_tiny_patch4_window7_224")


@_seeded
def t5() -> Case:
    """The encoder of t5-small, on 2 by 256 tokens."""
    from transformers import T5Config, T5EncoderModel

    return _FirstResult(T5EncoderModel(T5Config())), {"x": torch.randint(32000, (2, 256))}


@_seeded
def wav2vec2() -> Case:
    """The base model, on 3 seconds."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    return _FirstResult(Wav2Vec2Model(Wav2Vec2Config())), {"x": torch.randn(1, 48000)}


@_seeded
def gru() -> Case:
    network = nn.GRU(80, 192, batch_first=True, bidirectional=True)
    return _FirstResult(network), {"x": torch.randn(4, 50, 80)}
