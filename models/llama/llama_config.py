"""A model's sizes and parts, from its config.json, as transformers reads them."""

from dataclasses import dataclass
from typing import Any

from llama_families import FAMILIES, Family
from llama_rope import Rope, RopeReader
from llama_settings import Settings

from scons_mlir import UserError

_ACTIVATIONS = {"silu": "silu", "swish": "silu", "gelu_pytorch_tanh": "gelu", "gelu_new": "gelu"}
_FULL, _SLIDING = "full_attention", "sliding_attention"
_MOST_LAYERS, _LARGEST_HEAD = 1024, 4096


@dataclass(frozen=True)
class Attention:
    rope: Rope
    #: The tokens that each sees, itself among them. None for all before it.
    window: int | None


@dataclass(frozen=True)
class Config:
    family: Family
    vocabulary: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_size: int
    #: One for each layer.
    attentions: list[Attention]
    #: The projections that have a bias.
    biased: set[str]
    epsilon: float
    activation: str
    score_scale: float
    logit_cap: float | None
    is_tied: bool

    @staticmethod
    def read(config: dict[str, Any]) -> "Config":
        return _read(_settings_of(config))


def places_of_settings(config: dict[str, Any]) -> dict[tuple[str, ...], Any]:
    """Where each setting is, with its default. Other checkpoints must agree in these."""
    _read(settings := _settings_of(config))
    return settings.read


def rope_switch(config: dict[str, Any], context: int) -> int | None:
    """The length beyond which all of a sequence is computed again, if the context reaches it."""
    switches = (each.rope.within(context).switch for each in Config.read(config).attentions)
    return next(filter(None, switches), None)


def _settings_of(config: dict[str, Any]) -> Settings:
    if config.get("quantization_config"):
        raise UserError(
            "this checkpoint is quantized by a method that is not covered, such as GPTQ or AWQ. "
            "Choose a GGUF file, or a checkpoint in bf16, f16 or f32 and add quantize=."
        )
    if config.get("rope_scaling") and not str(config.get("model_type")).startswith("gemma"):
        config = config | {"rope_parameters": None}  # transformers ignores it then
    return Settings(config)


def _read(settings: Settings) -> Config:
    name = settings.choice(FAMILIES, "model_type")
    family = FAMILIES[name]
    defaults = settings.defaults = family.defaults
    is_tied = settings.flag("tie_word_embeddings")
    settings.section = "text_config." * (name == "gemma3")
    hidden, heads = settings.size("hidden_size"), settings.size("num_attention_heads")

    def size_or(key: str, usual: int) -> int:
        default = usual if settings.is_written(key) else defaults.get(key, usual)
        return settings.size(key, default=default)

    kv_heads = size_or("num_key_value_heads", heads)
    head_size = size_or("head_dim", hidden // heads)
    if heads % kv_heads or head_size > _LARGEST_HEAD:
        raise UserError(
            "in config.json, num_key_value_heads must divide num_attention_heads, "
            f"and a head's size must be at most {_LARGEST_HEAD}"
        )
    settings.choice([False], "use_bidirectional_attention", default=False)
    activation = "hidden_activation" if "hidden_activation" in defaults else "hidden_act"
    scalar, cap = "query_pre_attn_scalar", "final_logit_softcapping"
    return Config(
        family,
        settings.size("vocab_size"),
        hidden,
        settings.size("intermediate_size"),
        heads,
        kv_heads,
        head_size,
        attentions=_attentions(settings, family, head_size),
        biased={
            projection
            for key, projections in family.biases.items()
            if not key or settings.flag(key, default=False)
            for projection in projections
        },
        epsilon=settings.number("rms_norm_eps"),
        activation=_ACTIVATIONS[settings.choice(_ACTIVATIONS, activation)],
        score_scale=(settings.number(scalar) if scalar in defaults else head_size) ** -0.5,
        logit_cap=settings.optional_number(cap) if cap in defaults else None,
        is_tied=is_tied,
    )


def _attentions(settings: Settings, family: Family, head_size: int) -> list[Attention]:
    def rope(theta: str, *sections: str) -> Rope:
        return RopeReader(settings, family, *sections).read(head_size, theta)

    if "rope_local_base_freq" in family.defaults:
        full = rope("rope_theta", "rope_scaling", f"rope_parameters.{_FULL}")
        local = rope("rope_local_base_freq", f"rope_parameters.{_SLIDING}")
    else:
        full = local = rope("rope_theta", "rope_scaling", "rope_parameters")
    if full.switch != local.switch:
        raise UserError("this checkpoint has rope_type = 'longrope' in some layers only")
    window = _window(settings)
    kinds = {_FULL: Attention(full, None), _SLIDING: Attention(local, window)}
    return [kinds[kind] for kind in _layer_types(settings, window)]


def _window(settings: Settings) -> int | None:
    """Null means none, where a missing key means the family's."""
    key, switch = "sliding_window", "use_sliding_window"
    if key not in settings.defaults or (switch in settings.defaults and not settings.flag(switch)):
        return None
    default = None if settings.is_written(key) else settings.defaults[key]
    is_set = settings.get(key, default=default) is not None
    return settings.size(key, default=default) if is_set else None


def _layer_types(settings: Settings, window: int | None) -> list[str]:
    layers = range(settings.size("num_hidden_layers"))
    if len(layers) > _MOST_LAYERS:
        raise UserError(f"num_hidden_layers in config.json must be at most {_MOST_LAYERS}")
    if "sliding_window_pattern" in settings.defaults:
        period = settings.size("sliding_window_pattern")
        slides = [(number + 1) % period > 0 for number in layers]
    elif window and "max_window_layers" in settings.defaults:
        first = settings.size("max_window_layers", least=0)
        slides = [number >= first for number in layers]
    elif window and settings.peek("layer_types") and settings.peek("model_type") == "mistral":
        slides = [True for _ in layers]  # transformers' Ministral, which has the same weights
    else:
        return [_SLIDING if window else _FULL for _ in layers]
    if settings.peek("layer_types") is not None:
        settings.length(len(layers), "layer_types")
    kinds = (_FULL, _SLIDING)
    return [settings.choice(kinds, f"layer_types.{n}", default=kinds[slides[n]]) for n in layers]
