"""Finds a model's weights among a checkpoint's tensors, and checks their shapes and types."""

from dataclasses import dataclass, field
from typing import Any

from llama_config import Config

from scons_mlir import UserError

_FLOATS = {"BF16": "bf16", "F16": "f16", "F32": "f32"}
#: The arrays of a quantised matrix, with their types. docs/quantization.md says what they hold.
_PACKED = {
    "quants": {"I8": "i8"},
    "nibbles": {"I32": "i32"},
    "high_bits": {"I8": "i8", "I16": "i16"},
    "scales": {"F16": "f16"},
    "mins": {"F16": "f16"},
    "group_scales": {"I8": "i8"},
    "group_mins": {"I8": "i8"},
}
#: Where the language model's weights begin: alone, and in a Gemma that also sees.
_ROOTS = {
    "model.": "lm_head",
    "language_model.model.": "language_model.lm_head",
    "model.language_model.": "lm_head",
}


@dataclass(frozen=True)
class Array:
    #: Arrays of one shape and type are equal, so that their layers share a function.
    name: str = field(compare=False)
    shape: tuple[int, ...]
    element: str


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    #: By their keys in _PACKED. Floats are one array, under "values".
    arrays: dict[str, Array]

    @property
    def is_packed(self) -> bool:
        return "values" not in self.arrays

    @property
    def blocks(self) -> tuple[int, int, int, int]:
        """A quantised row's blocks, the groups of a block, a group's words and a word's terms."""
        blocks = self.arrays["scales"].shape[1]
        groups = self.arrays.get("group_scales", self.arrays["scales"]).shape[1]
        words = self.arrays["nibbles"].shape[1] if "nibbles" in self.arrays else groups
        return blocks, groups // blocks, words // groups, self.shape[1] // words


#: By their names in the templates.
Weights = dict[str, Weight]


class Finder:
    def __init__(self, config: Config, tensors: dict[str, Any]) -> None:
        self.config, self.tensors = config, tensors
        self.root = next((root for root in _ROOTS if f"{root}norm.weight" in tensors), "model.")

    def outside_layers(self) -> Weights:
        config, shape = self.config, (self.config.vocabulary, self.config.hidden)
        embedding, head = f"{self.root}embed_tokens.weight", f"{_ROOTS[self.root]}.weight"
        if config.is_tied and not self._has(embedding) and self._has(head):
            embedding = head  # safetensors keeps one name of a shared tensor, either one
        found = {
            "embedding": self._find(embedding, *shape),
            "norm": self._find(f"{self.root}norm.weight", config.hidden),
        }
        # transformers ties two stored matrices only if they are equal, and then it changes nothing.
        if not config.is_tied or (embedding != head and self._has(head)):
            found["head"] = self._find(head, *shape)
        return found

    def of_layer(self, number: int) -> Weights:
        config, prefix = self.config, f"{self.root}layers.{number}"
        family, hidden, inner = config.family, config.hidden, config.intermediate
        norms = {"attention_norm": "input_layernorm", "mlp_norm": "post_attention_layernorm"}
        if family.norms_results:
            norms["recalled_norm"] = norms["mlp_norm"]
            norms["mlp_norm"] = "pre_feedforward_layernorm"
            norms["lowered_norm"] = "post_feedforward_layernorm"
        found = {key: self._find(f"{prefix}.{name}.weight", hidden) for key, name in norms.items()}
        for key in ("q_norm", "k_norm") if family.norms_heads else ():
            found[key] = self._find(f"{prefix}.self_attn.{key}.weight", config.head_size)

        queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
        attention = {"q": (queries, hidden), "k": (keys, hidden), "v": (keys, hidden)}
        mlp = {"gate": (inner, hidden), "up": (inner, hidden)}
        if family.is_fused:
            attention, mlp = {"qkv": (queries + 2 * keys, hidden)}, {"gate_up": (2 * inner, hidden)}
        attention["o"], mlp["down"] = (hidden, queries), (hidden, inner)
        for part, shapes in (("self_attn", attention), ("mlp", mlp)):
            for key, shape in shapes.items():
                found[key] = self._find(f"{prefix}.{part}.{key}_proj.weight", *shape)
                if key in config.biased:
                    found[f"{key}_bias"] = self._find(f"{prefix}.{part}.{key}_proj.bias", shape[0])
        return found

    def _has(self, name: str) -> bool:
        return name in self.tensors or f"{name}.scales" in self.tensors

    def _find(self, name: str, *shape: int) -> Weight:
        if not self._has(name):
            raise UserError(f"the checkpoint lacks the weight '{name}'. Fetch it again.")
        if name in self.tensors:
            weight = Weight(shape, {"values": self._array(name, _FLOATS)})
            stored = weight.arrays["values"].shape
        else:
            keys = (key for key in _PACKED if f"{name}.{key}" in self.tensors)
            weight = Weight(
                shape, {key: self._array(f"{name}.{key}", _PACKED[key]) for key in keys}
            )
            stored = _unpacked_shape(name, weight.arrays)
        if stored != shape:
            raise UserError(f"'{name}' has shape {stored}, but config.json makes it {shape}")
        return weight

    def _array(self, name: str, elements: dict[str, str]) -> Array:
        dtype, shape = self.tensors[name]["dtype"], tuple(self.tensors[name]["shape"])
        if dtype not in elements:
            raise UserError(f"'{name}' is stored as {dtype}. Choose a bf16, f16 or f32 checkpoint.")
        return Array(name, shape, elements[dtype])


def _unpacked_shape(name: str, arrays: dict[str, Array]) -> tuple[int, ...]:
    terms = arrays.get("quants") or arrays.get("nibbles")
    if not terms or any(len(array.shape) != 2 for array in arrays.values()):
        raise UserError(f"the arrays of '{name}' are no quantised matrix. Quantise it again.")
    return terms.shape[0], terms.shape[1] * (1 if "quants" in arrays else 8)
