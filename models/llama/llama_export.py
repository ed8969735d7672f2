"""Fills in the model's template with a checkpoint's sizes and types."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llama_config import Config

from scons_mlir import Job, UserError

TEMPLATE = Path(__file__).with_name("llama.mlir.jinja")
#: The tokens that prefill takes at a time. TOSA needs fixed shapes.
CHUNK = 16
_LONGEST_CONTEXT = 2**24  # positions beyond this are not exact in f32
#: main.cpp leaves fewer tokens to prefill.
_SHORTEST_EXTENSION = 64
#: A smaller cache has no entry `extend`.
_ROOM_FOR_EXTEND = 128
_ELEMENTS = {"BF16": "bf16", "F16": "f16", "F32": "f32"}


@dataclass(frozen=True)
class Weight:
    name: str
    shape: tuple[int, ...]
    element: str

    @property
    def type(self) -> str:
        return _tensor(*self.shape, element=self.element)


@dataclass(frozen=True)
class Form:
    """How the model is written for a kind of device."""

    #: Multiples of CHUNK, which prefill takes for all but the end of a prompt.
    long_chunks: tuple[int, ...] = ()
    #: The tokens that the entry `extend` takes. A short context has fewer, or no such entry.
    extension: int | None = None
    #: Whether the pairs that RoPE turns lie side by side in queries and keys.
    turns_pairs: bool = False
    #: The type of the KV cache.
    cached: str = "f32"


def export(context: int, form: Form, job: Job) -> None:
    import jinja2

    if not 1 <= context <= _LONGEST_CONTEXT:
        raise UserError(f"context={context} must be from 1 to {_LONGEST_CONTEXT}")
    if form.extension is not None and not _SHORTEST_EXTENSION <= form.extension <= _LONGEST_CONTEXT:
        raise UserError(
            f"chunk={form.extension} must be from {_SHORTEST_EXTENSION} to {_LONGEST_CONTEXT}"
        )
    checkpoint = json.loads(job.source.read_bytes())
    config = Config.read(checkpoint["files"]["config.json"])
    outer, layers = _weights(config, checkpoint["tensors"])
    template = jinja2.Template(
        TEMPLATE.read_text(encoding="utf-8"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    capacity = -(-context // CHUNK) * CHUNK
    text = template.render(
        **vars(config),
        outer=outer,
        layer_weights=layers,
        frequencies=config.frequencies(),
        long_chunks=[size for size in form.long_chunks if size < context],
        extensions=[min(form.extension, capacity)]
        if form.extension and capacity >= _ROOM_FOR_EXTEND
        else [],
        turns_pairs=form.turns_pairs,
        cached=form.cached,
        chunk=CHUNK,
        capacity=capacity,
        tensor=_tensor,
        f32=_f32,
    )
    job.output.write_text(text + "\n", encoding="utf-8")


def _weights(
    config: Config, tensors: dict[str, Any]
) -> tuple[dict[str, Weight], list[dict[str, Weight]]]:
    """The weights outside the layers, then those of each layer, by their names in the template."""

    def find(name: str, *shape: int) -> Weight:
        if name not in tensors:
            raise UserError(f"the checkpoint lacks the weight '{name}'. Fetch it again.")
        dtype, stored = tensors[name]["dtype"], tuple(tensors[name]["shape"])
        if dtype not in _ELEMENTS:
            raise UserError(f"'{name}' is stored as {dtype}. Choose a bf16, f16 or f32 checkpoint.")
        if stored != shape:
            raise UserError(f"'{name}' has shape {stored}, but config.json makes it {shape}")
        return Weight(name, shape, _ELEMENTS[dtype])

    hidden, inner = config.hidden, config.intermediate
    queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
    projections = {
        "self_attn": {
            "q": (queries, hidden),
            "k": (keys, hidden),
            "v": (keys, hidden),
            "o": (hidden, queries),
        },
        "mlp": {"gate": (inner, hidden), "up": (inner, hidden), "down": (hidden, inner)},
    }
    has_bias = {"self_attn": config.settings["attention_bias"], "mlp": config.settings["mlp_bias"]}

    def layer(prefix: str) -> dict[str, Weight]:
        found = {
            "attention_norm": find(f"{prefix}.input_layernorm.weight", hidden),
            "mlp_norm": find(f"{prefix}.post_attention_layernorm.weight", hidden),
        }
        for part, shapes in projections.items():
            for name, shape in shapes.items():
                found[name] = find(f"{prefix}.{part}.{name}_proj.weight", *shape)
                if has_bias[part]:
                    found[f"{name}_bias"] = find(f"{prefix}.{part}.{name}_proj.bias", shape[0])
        return found

    embedding, is_tied = "model.embed_tokens.weight", config.settings["tie_word_embeddings"]
    if is_tied and embedding not in tensors and "lm_head.weight" in tensors:
        embedding = "lm_head.weight"  # safetensors keeps one name of a shared tensor, either one
    outer = {
        "embedding": find(embedding, config.vocabulary, hidden),
        "norm": find("model.norm.weight", hidden),
    }
    # transformers ties two stored matrices only if they are equal, and then it changes nothing.
    if not is_tied or (embedding != "lm_head.weight" and "lm_head.weight" in tensors):
        outer["head"] = find("lm_head.weight", config.vocabulary, hidden)
    layers = [layer(f"model.layers.{number}") for number in range(config.layers)]
    for weights in layers:
        for weight, first in zip(weights.values(), layers[0].values(), strict=True):
            if weight.element != first.element:
                raise UserError(
                    f"'{weight.name}' is {weight.element} but '{first.name}' is {first.element}. "
                    "Save every layer in the same type."
                )
    return outer, layers


def _tensor(*sizes: int | str, element: str = "f32") -> str:
    return f"tensor<{'x'.join([*map(str, sizes), element])}>"


def _f32(number: float) -> str:
    return f"{struct.unpack('f', struct.pack('f', number))[0]:.9e}"
