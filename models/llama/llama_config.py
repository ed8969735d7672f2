"""A Llama's sizes and settings, from its config.json, as transformers reads them."""

import math
from dataclasses import dataclass
from typing import Any

from scons_mlir import UserError

_TRAINED_LENGTH = "original_max_position_embeddings"
#: What changes the arithmetic without changing any weight's shape, with transformers' defaults.
DEFAULTS: dict[str, Any] = {
    "model_type": "",
    "hidden_act": "silu",
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "attention_bias": False,
    "mlp_bias": False,
    "tie_word_embeddings": False,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "rope_type": "default",
    "factor": 1.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    _TRAINED_LENGTH: 2048,
    "partial_rotary_factor": 1.0,
    "rope_interleaved": False,
}
_COVERED: dict[str, list[object]] = {
    "model_type": ["llama"],
    "hidden_act": ["silu", "swish"],
    "rope_type": ["default", "linear", "llama3"],
    "partial_rotary_factor": [1.0],
    "rope_interleaved": [False],
}


def read_settings(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 4 has RoPE's settings at the top and in rope_scaling; 5 in rope_parameters."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(rope, dict):
        raise UserError("rope_scaling in config.json must be an object or null")
    merged = config | {"rope_type": rope.get("type")} | rope
    # Only llama3 reads it. Unlike RoPE's other settings, it is taken from the top first.
    lengths = [each.get(_TRAINED_LENGTH) for each in (config, rope)]
    lengths.append(config.get("max_position_embeddings"))
    is_read = merged["rope_type"] == "llama3"
    merged[_TRAINED_LENGTH] = next((n for n in lengths if is_read and n is not None), None)
    settings = {
        k: default if merged.get(k) is None else merged[k] for k, default in DEFAULTS.items()
    }
    for key, covered in _COVERED.items():
        if settings[key] not in covered:
            raise UserError(
                f"this checkpoint has {key} = {settings[key]!r}, and models/llama covers only "
                f"{' and '.join(map(repr, covered))}. Choose a Llama checkpoint."
            )
    for key, default in DEFAULTS.items():
        value: Any = settings[key]
        if type(default) in (int, float) and (type(value) not in (int, float) or not value > 0):
            raise UserError(f"{key} in config.json must be a positive number, not {value!r}")
        if type(default) is bool and type(value) is not bool:
            raise UserError(f"{key} in config.json must be true or false, not {value!r}")
    if config.get("quantization_config"):
        raise UserError("this checkpoint is quantized. Choose one in bf16, f16 or f32.")
    return settings


def places_of_settings(config: dict[str, Any]) -> dict[tuple[str, ...], Any]:
    """Where `read_settings` finds each, with its default. Other checkpoints must agree in these."""

    def in_rope(*keys: str) -> list[str]:
        return [f"{part}.{key}" for part in ("rope_scaling", "rope_parameters") for key in keys]

    places = {key: (*in_rope(key), key) for key in DEFAULTS if key != _TRAINED_LENGTH}
    places["rope_type"] = (*in_rope("rope_type", "type"),)
    if read_settings(config)["rope_type"] == "llama3":
        length = _TRAINED_LENGTH
        places[length] = (length, *in_rope(length), "max_position_embeddings")
    return {where: DEFAULTS[key] for key, where in places.items()}


@dataclass(frozen=True)
class Config:
    settings: dict[str, Any]
    vocabulary: int
    hidden: int
    intermediate: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int

    @staticmethod
    def read(config: dict[str, Any]) -> "Config":
        settings = read_settings(config)

        def size(key: str, default: int) -> int:
            value = default if config.get(key) is None else config[key]
            if type(value) is not int or value < 1:
                raise UserError(f"{key} in config.json must be a positive integer, not {value!r}")
            return value

        hidden, heads = size("hidden_size", 4096), size("num_attention_heads", 32)
        read = Config(
            settings,
            size("vocab_size", 32000),
            hidden,
            size("intermediate_size", 11008),
            size("num_hidden_layers", 32),
            heads,
            size("num_key_value_heads", heads),
            size("head_dim", hidden // heads),
        )
        if read.heads % read.kv_heads or read.head_size % 2:
            raise UserError(
                "in config.json, num_key_value_heads must divide num_attention_heads, "
                "and a head's size must be even"
            )
        return read

    def frequencies(self) -> list[float]:
        """RoPE's angle for one step of position, for each pair of a head's elements."""
        pairs = range(0, self.head_size, 2)
        return [self._scaled(self.settings["rope_theta"] ** (-i / self.head_size)) for i in pairs]

    def _scaled(self, frequency: float) -> float:
        rope = self.settings
        slowed: float = frequency / rope["factor"]
        if rope["rope_type"] != "llama3":
            return slowed if rope["rope_type"] == "linear" else frequency
        turns = rope[_TRAINED_LENGTH] * frequency / (2 * math.pi)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        if turns <= low or turns >= high:
            return slowed if turns <= low else frequency
        blend: float = (turns - low) / (high - low)
        return blend * frequency + (1 - blend) * slowed
