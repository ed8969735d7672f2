"""Writes checkpoints with nothing but the standard library."""

import json
import math
import string
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

#: Each is a token, so a prompt of them needs no merges.
LETTERS = string.ascii_lowercase
_WIDTHS = {"BF16": 2, "F32": 4}

#: Gives the bytes of the tensor of that name.
Values = Callable[[str], bytes]


def write_safetensors(
    folder: Path, shapes: Mapping[str, Sequence[int]], type: str, values: Values | None
) -> None:
    header, end = {}, 0
    for name, shape in shapes.items():
        place = [end, end := end + _WIDTHS[type] * math.prod(shape)]
        header[name] = {"dtype": type, "shape": shape, "data_offsets": place}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir(exist_ok=True)
    with (folder / "model.safetensors").open("wb") as file:
        start = file.write(struct.pack("<Q", len(text)) + text)
        if values:
            file.writelines(map(values, shapes))
        file.truncate(start + end)


def llama_shapes(config: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        **{f"self_attn.{name}_proj": (hidden, hidden) for name in "qo"},
        **{f"self_attn.{name}_proj": (keys, hidden) for name in "kv"},
        **{f"mlp.{name}_proj": (inner, hidden) for name in ("gate", "up")},
        "mlp.down_proj": (hidden, inner),
    }
    shapes = {"embed_tokens": (config["vocab_size"], hidden), "norm": (hidden,)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{number}.{name}": shape for name, shape in layer.items()}
    return {f"model.{name}.weight": shape for name, shape in shapes.items()}


def spell(token: int) -> str:
    return LETTERS[token] if token < len(LETTERS) else f"<{token}>"


def write_llama(folder: Path, config: Mapping[str, Any], values: Values | None) -> None:
    write_safetensors(folder, llama_shapes(config), "BF16", values)
    vocabulary = {spell(token): token for token in range(config["vocab_size"])}
    tokenizer = {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"decoder": {"type": "Fuse"}}))
    (folder / "config.json").write_text(json.dumps({**config, "eos_token_id": None}))
