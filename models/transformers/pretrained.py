"""Any checkpoint's own transformers model, with inputs made up from its configuration."""

import inspect
import warnings
from typing import Any

import torch
import transformers

EXAMPLE_LENGTH = 13


def model(checkpoint: str, length: int, dtype: str) -> Any:
    config = transformers.AutoConfig.from_pretrained(checkpoint)
    named = (config.architectures or [""])[0]
    module, loading = getattr(transformers, named, transformers.AutoModel).from_pretrained(
        checkpoint, dtype=dtype, output_loading_info=True
    )
    if missing := ", ".join(sorted(loading["missing_keys"])):
        warnings.warn(f"the checkpoint lacks these, so they are random: {missing}", stacklevel=1)
    inputs = main_inputs(module, length or EXAMPLE_LENGTH)
    parameters = inspect.signature(module.forward).parameters
    if "decoder_input_ids" in parameters:
        inputs["decoder_input_ids"] = tokens(config.get_text_config(decoder=True), length or 5)
    if "use_cache" in parameters:
        inputs["use_cache"] = False

    open_length = {1: torch.export.Dim.AUTO(max=longest_input(module))}
    is_open = {name: not length and name.endswith(("_ids", "_mask")) for name in inputs}
    return module, inputs, {name: open_length if is_open[name] else None for name in inputs}


def main_inputs(module: Any, length: int) -> dict[str, Any]:
    config, name = module.config, module.main_input_name
    config = getattr(config, "encoder", config)
    if name == "input_ids":
        ids = tokens(config.get_text_config(), length)
        return {name: ids, "attention_mask": torch.ones_like(ids)}
    if name == "pixel_values":
        size = getattr(config, "image_size", 224)
        sizes = [size, size] if isinstance(size, int) else size
        shape = [getattr(config, "num_channels", 3), *sizes]
    elif name == "input_features":
        shape = [config.num_mel_bins, 2 * config.max_source_positions]
    elif name == "input_values":
        shape = [16_000]  # one second of sound
    else:
        raise ValueError(f"no example is known for the input '{name}'. Add one here.")
    return {name: torch.randn(1, *shape, dtype=module.dtype)}


def longest_input(module: Any) -> int | None:
    """A position past the end of its table would be clamped, where PyTorch raises."""
    names = "max_position_embeddings", "max_target_positions"
    longest = max(getattr(module.config, name, None) or 0 for name in names)
    for name, table in module.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None):
            longest -= table.padding_idx + 1  # RoBERTa counts from there
    return longest if longest > 0 else None


def tokens(config: Any, length: int) -> Any:
    return torch.randint(config.vocab_size, (1, length))
