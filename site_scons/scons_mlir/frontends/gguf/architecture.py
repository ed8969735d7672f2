"""A GGUF file's model: its family and sizes, and its tensors under transformers' names."""

from collections.abc import Iterator
from typing import NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from scons_mlir.frontends.gguf.blocks import FLOATS, Bytes
from scons_mlir.frontends.gguf.reader import File
from scons_mlir.frontends.gguf.tensors import Stored, Tensor, from_floats

FAMILIES = ("llama", "qwen2", "qwen3", "gemma3", "phi3")
_QKV = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
_ATTENTION = (*_QKV, "self_attn.o_proj")
_MLP = ("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")
#: The tensors that hold RoPE's settings, in the families for which llama.cpp reads them.
_FACTORS = ("rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight")
_HAVE_FACTORS = ("llama", "phi3")


class _Place(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Model:
    def __init__(self, file: File) -> None:
        self.file, self.family = file, _family(file)
        self.layers = self.size("block_count")
        self.hidden = self.size("embedding_length")
        self.intermediate = self.size("feed_forward_length")
        self.heads = self.size("attention.head_count")
        self.kv_heads = self.size("attention.head_count_kv", self.heads)
        self.head_size = self.size("attention.key_length", self.hidden // self.heads)
        self.rotated = self.size("rope.dimension_count", self.head_size)
        self.vocabulary = len(file.items("tokenizer.ggml.tokens", str))
        self.is_tied = "output.weight" not in file.tensors
        self.has_attention_bias = self._has_bias("attn_q", "attn_k", "attn_v", "attn_output")
        self.has_mlp_bias = self._has_bias("ffn_gate", "ffn_up", "ffn_down")
        self._check_sizes()
        self._places = self._find_places()
        self._check_tensors()

    def size(self, key: str, default: int = 0) -> int:
        key = f"{self.family}.{key}"
        value = self.file.get(key, int, default) if default else self.file.get(key, int)
        if value < 1:
            self.file.damaged(f"{key} is {value}")
        return value

    def number(self, key: str, default: float) -> float:
        if (value := self.file.get(f"{self.family}.{key}", float, default)) < 0:
            self.file.damaged(f"{self.family}.{key} is {value}")
        return value

    def factors(self, name: str) -> list[float]:
        """Those by which RoPE's frequencies are divided, or none."""
        if not (stored := self.file.tensors.get(f"{name}.weight")):
            return []
        values = _vector(stored)
        if not (np.isfinite(values) & (values > 0)).all():
            self.file.damaged(f"{name}.weight is not positive and finite")
        return [float(str(value)) for value in values]

    def tensors(self) -> dict[str, Tensor]:
        return {place.name: self._tensor(name, place) for name, place in self._places.items()}

    def _tensor(self, name: str, place: _Place) -> Tensor:
        if not (stored := self.file.tensors.get(name)):  # transformers wants all biases or none
            return from_floats(np.zeros(place.shape, np.float32))
        if self.family == "gemma3" and name.endswith("norm.weight"):
            return from_floats(_vector(stored) - 1)  # the converter added what Gemma's norm adds
        if self.family == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            return stored.unchanged()._replace(slabs=_in_halves(stored, self.head_size))
        return stored.unchanged()

    def _has_bias(self, *parts: str) -> bool:
        return any(name.endswith(f".{p}.bias") for name in self.file.tensors for p in parts)

    def _check_sizes(self) -> None:
        if self.layers > len(self.file.tensors):
            self.file.damaged(f"it has {self.layers} layers and {len(self.file.tensors)} tensors")
        if self.heads % self.kv_heads or self.rotated % 2 or self.rotated > self.head_size:
            self.file.damaged("the numbers and sizes of its heads do not fit together")
        same = ["attention.value_length", *["rope.dimension_count"] * (self.family != "phi3")]
        for key in same:
            if (size := self.size(key, self.head_size)) != self.head_size:
                self.file.refuse(
                    f"has {self.family}.{key} = {size} for heads of {self.head_size}, "
                    "which is not supported. Choose another model."
                )

    def _layer(self) -> dict[str, tuple[int, ...]]:
        """The shapes of one layer's weights."""
        hidden, wide = self.hidden, self.intermediate
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        shapes: dict[str, tuple[int, ...]] = {
            "input_layernorm": (hidden,),
            "post_attention_layernorm": (hidden,),
            "self_attn.o_proj": (hidden, queries),
            "mlp.down_proj": (hidden, wide),
        }
        if self.family == "phi3":
            shapes["self_attn.qkv_proj"] = (queries + 2 * keys, hidden)
            shapes["mlp.gate_up_proj"] = (2 * wide, hidden)
        else:
            shapes |= zip(_QKV, [(queries, hidden), (keys, hidden), (keys, hidden)], strict=True)
            shapes["mlp.gate_proj"] = shapes["mlp.up_proj"] = (wide, hidden)
        if self.family in ("qwen3", "gemma3"):
            shapes["self_attn.q_norm"] = shapes["self_attn.k_norm"] = (self.head_size,)
        if self.family == "gemma3":
            shapes["pre_feedforward_layernorm"] = shapes["post_feedforward_layernorm"] = (hidden,)
        return shapes

    def _biased(self) -> tuple[str, ...]:
        if self.family == "llama":
            return _ATTENTION * self.has_attention_bias + _MLP * self.has_mlp_bias
        if self.family in ("qwen3", "gemma3"):
            return _ATTENTION * self.has_attention_bias
        return _QKV if self.family == "qwen2" else ()

    def _find_places(self) -> dict[str, _Place]:
        """By GGUF's name for each tensor."""
        table = (self.vocabulary, self.hidden)
        places = [
            _Place("model.embed_tokens.weight", table),
            _Place("model.norm.weight", (self.hidden,)),
            *[_Place("lm_head.weight", table)] * (not self.is_tied),
        ]
        for layer in range(self.layers):
            for part, shape in self._layer().items():
                places.append(_Place(f"model.layers.{layer}.{part}.weight", shape))
                if part in self._biased():
                    places.append(_Place(f"model.layers.{layer}.{part}.bias", shape[:1]))
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[self.family.upper()], self.layers)
        return {str(names.get_name(each.name, (".weight", ".bias"))): each for each in places}

    def _check_tensors(self) -> None:
        shapes = {name: place.shape for name, place in self._places.items()}
        if self.family in _HAVE_FACTORS:
            shapes |= dict.fromkeys(_FACTORS, (self.rotated // 2,))
        for name, stored in self.file.tensors.items():
            if name not in shapes:
                self.file.refuse(
                    f"has the tensor {name}, for which a {self.family} model has no place. "
                    "Choose another model."
                )
            if stored.shape != shapes[name]:
                found, wanted = list(stored.shape), list(shapes[name])
                self.file.damaged(f"{name} has the shape {found}, where its sizes give {wanted}")
            if len(stored.shape) == 1 and stored.kind not in FLOATS:
                self.file.damaged(f"the vector {name} is {stored.kind}, which is for matrices")
        for name in self._places:
            if name not in self.file.tensors and not name.endswith(".bias"):
                self.file.damaged(f"it lacks the tensor {name}")


def _family(file: File) -> str:
    family, kind = file.get("general.architecture", str, ""), file.get("general.type", str, "model")
    if kind == "adapter":
        file.refuse("is a LoRA adapter. Merge it into its model with llama-export-lora.")
    if kind == "mmproj" or family == "clip":
        file.refuse("is a multimodal projector (mmproj). Give the language model's own file.")
    if kind != "model":
        file.refuse(f"has general.type = {kind!r}, so it is no model. Give the model's own file.")
    if not file.tensors:
        file.refuse("has no tensors, as in a file of only a vocabulary. Give the model's own file.")
    if file.get(f"{family}.expert_count", int, 0):
        file.refuse(f"is a mixture of experts ({family}). Choose a dense model.")
    if family not in FAMILIES:
        file.refuse(f"has the architecture {family!r}. Choose one of {', '.join(FAMILIES)}.")
    if not file.get(f"{family}.attention.causal", bool, True):
        file.refuse(
            "is an embedding model, as its attention is not causal. Choose a generative one."
        )
    if "prism.hadamard.version" in file.metadata:
        file.refuse("has weights rotated by a Hadamard matrix. Choose another file of the model.")
    return family


def _vector(stored: Stored) -> NDArray[np.float32]:
    return np.concatenate(list(stored.floats())).ravel()


def _in_halves(stored: Stored, head_size: int) -> Iterator[Bytes]:
    """llama.cpp rotates a head's neighbouring rows together, and transformers its two halves."""
    for slab in stored.slabs(together=head_size):
        yield slab.reshape(-1, head_size // 2, 2, slab.shape[1]).swapaxes(1, 2).reshape(slab.shape)
