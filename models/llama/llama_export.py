"""Fills in the model's templates with a checkpoint's sizes, parts and types."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

from llama_config import Config
from llama_rope import Rope
from llama_weights import Finder, Weights

from scons_mlir import Job, UserError

_HERE = Path(__file__).parent
TEMPLATES = [_HERE / "llama.mlir.jinja", *sorted(_HERE.glob("parts/*.jinja"))]
#: The tokens that prefill takes at a time. TOSA needs fixed shapes.
CHUNK = 16
_LONGEST_CONTEXT = 2**24  # positions beyond this are not exact in f32
#: The executable leaves fewer tokens to prefill.
_SHORTEST_EXTENSION = 64
#: A smaller cache has no entry `extend`.
_ROOM_FOR_EXTEND = 128


@dataclass(frozen=True)
class Form:
    """How the model is written for a kind of device."""

    #: Multiples of CHUNK, which prefill takes for all but the end of a prompt.
    long_chunks: tuple[int, ...] = ()
    #: The tokens that the entry `extend` takes. A short context has fewer, or no such entry.
    extension: int | None = None
    #: Whether the pairs that RoPE turns lie side by side in queries and keys, where they can.
    turns_pairs: bool = False
    #: The type of the KV cache.
    cached: str = "f32"


@dataclass(frozen=True)
class Layer:
    """Equal ones share a function."""

    weights: Weights
    rope: Rope
    window: int | None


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
    finder, capacity = Finder(config, checkpoint["tensors"]), -(-context // CHUNK) * CHUNK
    outer = finder.outside_layers()
    layers = [
        Layer(
            finder.of_layer(number),
            each.rope.within(context),
            each.window if each.window and each.window < capacity else None,
        )
        for number, each in enumerate(config.attentions)
    ]
    sources = {file.name: file.read_text(encoding="utf-8") for file in TEMPLATES}
    templates = jinja2.Environment(
        loader=jinja2.DictLoader(sources),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    has_extend = form.extension and capacity >= _ROOM_FOR_EXTEND
    templates.globals.update(
        vars(config),
        outer=outer,
        layers=layers,
        kinds=[layer for n, layer in enumerate(layers) if layer not in layers[:n]],
        ropes=list(dict.fromkeys(layer.rope for layer in layers)),
        long_chunks=[size for size in form.long_chunks if size < context],
        extensions=[min(form.extension or 0, capacity)] if has_extend else [],
        turns_pairs=form.turns_pairs and all(_can_turn_pairs(config, each) for each in layers),
        cached=form.cached,
        chunk=CHUNK,
        capacity=capacity,
        tensor=_tensor,
        f32=_f32,
    )
    text = templates.get_template(TEMPLATES[0].name).render()
    job.output.write_text(text + "\n", encoding="utf-8")


def _can_turn_pairs(config: Config, layer: Layer) -> bool:
    """Whether RoPE takes whole heads, straight from matrices of floats."""
    if config.family.is_fused or config.family.norms_heads:
        return False
    is_packed = layer.weights["q"].is_packed or layer.weights["k"].is_packed
    return not is_packed and 2 * len(layer.rope.frequencies) == config.head_size


def _tensor(*sizes: int | str, element: str = "f32") -> str:
    return f"tensor<{'x'.join([*map(str, sizes), element])}>"


def _f32(number: float) -> str:
    try:
        return f"{struct.unpack('f', struct.pack('f', number))[0]:.9e}"
    except OverflowError:
        raise UserError(
            f"config.json leads to the number {number}, which f32 cannot hold"
        ) from None
