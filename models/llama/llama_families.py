"""What sets each family apart from Llama, as transformers 5 has it."""

from dataclasses import dataclass, field, replace
from typing import Any

_LLAMAS_DEFAULTS: dict[str, Any] = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "hidden_act": "silu",
    "tie_word_embeddings": False,
}
_ATTENTION, _MLP = ("q", "k", "v", "o"), ("gate", "up", "down")


@dataclass(frozen=True)
class Family:
    #: For what config.json leaves out. Without a `sliding_window` here, it has none.
    defaults: dict[str, Any]
    #: The projections that have a bias, by the setting that asks for it. None stands for always.
    biases: dict[str | None, tuple[str, ...]] = field(default_factory=dict)
    #: Whether queries and keys are normed head by head, before RoPE.
    norms_heads: bool = False
    #: Whether what attention and the MLP give is normed, before it joins the residual.
    norms_results: bool = False
    #: What is added to a norm's weights.
    gain_offset: float = 0.0
    scales_embeddings: bool = False
    #: Whether q, k and v are one matrix, and gate and up another.
    is_fused: bool = False
    #: Whether RoPE may leave the end of a head as it is.
    turns_part: bool = False
    #: Older names of kinds of RoPE.
    rope_aliases: dict[str, str] = field(default_factory=dict)


def _with(**defaults: Any) -> dict[str, Any]:
    return _LLAMAS_DEFAULTS | defaults


_QWEN2 = Family(
    _with(
        vocab_size=151936,
        intermediate_size=22016,
        num_key_value_heads=32,
        max_position_embeddings=32768,
        sliding_window=4096,
        use_sliding_window=False,
        max_window_layers=28,
    ),
    biases={None: ("q", "k", "v")},
)
_GEMMA3 = Family(
    _with(
        vocab_size=262208,
        hidden_size=2304,
        intermediate_size=9216,
        num_hidden_layers=26,
        num_attention_heads=8,
        num_key_value_heads=4,
        head_dim=256,
        max_position_embeddings=131072,
        rope_theta=1e6,
        rope_local_base_freq=1e4,
        hidden_activation="gelu_pytorch_tanh",
        tie_word_embeddings=True,
        query_pre_attn_scalar=256,
        sliding_window=4096,
        sliding_window_pattern=6,
        final_logit_softcapping=None,
    ),
    biases={"attention_bias": _ATTENTION},
    norms_heads=True,
    norms_results=True,
    gain_offset=1.0,
    scales_embeddings=True,
)

FAMILIES = {
    "llama": Family(_with(), biases={"attention_bias": _ATTENTION, "mlp_bias": _MLP}),
    "mistral": Family(
        _with(
            intermediate_size=14336,
            num_key_value_heads=8,
            max_position_embeddings=131072,
            sliding_window=4096,
        )
    ),
    "qwen2": _QWEN2,
    "qwen3": replace(
        _QWEN2,
        defaults=_QWEN2.defaults | {"head_dim": 128},
        biases={"attention_bias": _ATTENTION},
        norms_heads=True,
    ),
    "gemma3_text": _GEMMA3,
    "gemma3": _GEMMA3,  # its language model
    "phi3": Family(
        _with(
            vocab_size=32064,
            hidden_size=3072,
            intermediate_size=8192,
            max_position_embeddings=4096,
            original_max_position_embeddings=4096,
            rms_norm_eps=1e-5,
            sliding_window=None,
        ),
        is_fused=True,
        turns_part=True,
        rope_aliases={"su": "longrope", "yarn": "longrope"},
    ),
}
