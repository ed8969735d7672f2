"""The config.json with which transformers computes what llama.cpp does from a GGUF file."""

import hashlib
import math
from typing import Any

from scons_mlir.frontends.checkpoint import WEIGHT_TYPES
from scons_mlir.frontends.gguf.architecture import Model
from scons_mlir.frontends.gguf.blocks import FLOATS

_ORIGINAL = "original_max_position_embeddings"
_PLAIN = {"rope_type": "default"}
_GEMMA_PERIOD = 6
#: Files do not record the scale of queries, which differs in the Gemma 3 of this depth.
_GEMMA_27B_LAYERS = 62


def config_of(model: Model) -> dict[str, Any]:
    family, context = model.family, model.size("context_length")
    epsilon = model.file.get(f"{family}.attention.layer_norm_rms_epsilon", float)
    config: dict[str, Any] = {
        "architectures": [f"{family.capitalize()}ForCausalLM"],
        "model_type": family,
        "vocab_size": model.vocabulary,
        "hidden_size": model.hidden,
        "intermediate_size": model.intermediate,
        "num_hidden_layers": model.layers,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_size,
        "max_position_embeddings": context,
        "rms_norm_eps": epsilon,
        "tie_word_embeddings": model.is_tied,
        "rope_parameters": _rope(model, context),
    }
    kinds = sorted((name, each.kind) for name, each in model.file.tensors.items())
    if packed := [f"{name} {kind}" for name, kind in kinds if kind not in FLOATS]:
        config[WEIGHT_TYPES] = hashlib.sha256(" ".join(packed).encode()).hexdigest()[:16]
    if family in ("llama", "qwen3", "gemma3"):
        config["attention_bias"] = model.has_attention_bias
    if family == "llama":
        config["mlp_bias"] = model.has_mlp_bias
    if family == "phi3":
        config |= _phi(model, config["rope_parameters"], context)
    return config | (_gemma(model, config) if family == "gemma3" else {"hidden_act": "silu"})


def _rope(model: Model, context: int) -> dict[str, Any]:
    kind = model.file.get(f"{model.family}.rope.scaling.type", str, "linear")
    factor = model.number("rope.scaling.factor", model.number("rope.scale_linear", 0.0))
    factor = 1.0 if kind == "none" else factor or 1.0
    original = model.size("rope.scaling.original_context_length", context)
    gain = model.number("rope.scaling.attn_factor", 1.0)
    short, long = (
        model.factors("rope_freqs") or model.factors(f"rope_factors_{length}")
        for length in ("short", "long")
    )
    is_phi = model.family == "phi3"  # of whose scalings transformers takes only LongRoPE
    if kind not in ("none", "linear", "yarn", "longrope") or (
        kind == "yarn" and (short or long or is_phi or factor < 1)
    ):
        model.file.refuse(f"has a kind of {kind!r} RoPE that is unsupported. Choose another model.")
    rope: dict[str, Any] = {"rope_theta": model.number("rope.freq_base", 10000.0)}
    if kind == "yarn":
        rope |= {"rope_type": "yarn", "factor": factor, _ORIGINAL: original}
        return rope | (
            {"attention_factor": gain * (1 + math.log(factor) / 10)} if gain != 1 else {}
        )
    if short or long or gain != 1 or (is_phi and factor != 1):
        ones = [1.0] * (model.rotated // 2)
        return rope | {
            "rope_type": "longrope",
            "short_factor": [each * factor for each in short or ones],
            "long_factor": [each * factor for each in long or ones],
            "factor": context / original,
            "attention_factor": gain,
            _ORIGINAL: original,
        }
    return rope | ({"rope_type": "linear", "factor": factor} if factor != 1 else _PLAIN)


def _phi(model: Model, rope: dict[str, Any], context: int) -> dict[str, Any]:
    window = model.file.get("phi3.attention.sliding_window", int, 0)
    part = model.rotated / model.head_size
    if int(part * model.head_size) < model.rotated:  # transformers rounds down
        part = math.nextafter(part, 1)
    return {
        "rope_parameters": rope | {"partial_rotary_factor": part},
        _ORIGINAL: rope.get(_ORIGINAL, context),
        "sliding_window": window if window > 0 else None,  # llama.cpp ignores it, with a warning
    }


def _gemma(model: Model, config: dict[str, Any]) -> dict[str, Any]:
    window = model.file.get("gemma3.attention.sliding_window", int, 0)
    slides = _pattern(model) if window > 0 else [False] * model.layers
    if any(slides) and model.number("rope.scaling.attn_factor", 1.0) != 1:
        model.file.refuse("has gemma3.rope.scaling.attn_factor, which is unsupported with windows.")
    is_27b = model.layers == _GEMMA_27B_LAYERS
    return {
        "model_type": "gemma3_text",
        "hidden_activation": "gelu_pytorch_tanh",
        "query_pre_attn_scalar": model.hidden // model.heads if is_27b else model.head_size,
        "final_logit_softcapping": model.number("final_logit_softcapping", 0.0) or None,
        "sliding_window": window if window > 0 else config["max_position_embeddings"],
        "layer_types": ["sliding_attention" if each else "full_attention" for each in slides],
        "rope_parameters": {
            "full_attention": config["rope_parameters"],
            "sliding_attention": {"rope_theta": model.number("rope.freq_base_swa", 1e4), **_PLAIN},
        },
    }


def _pattern(model: Model) -> list[bool]:
    """Whether each layer has the window. A number is the period of those that do not."""
    key = "gemma3.attention.sliding_window_pattern"
    if isinstance(model.file.metadata.get(key), list):
        if len(listed := model.file.items(key, bool, int)) != model.layers:
            model.file.damaged(f"{key} has {len(listed)} items for {model.layers} layers")
        return list(map(bool, listed))
    period = model.file.get(key, int, _GEMMA_PERIOD)
    return [not period or (layer + 1) % period != 0 for layer in range(model.layers)]
