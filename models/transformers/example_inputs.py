"""Example inputs with the names and shapes that a checkpoint's tokenizer or processor gives."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from transformers.models.auto import tokenization_auto

EXAMPLE_LENGTH = 13


class Example(NamedTuple):
    #: Two or more rows of a batch.
    rows: Any
    #: By an axis whose size may change, other than the batch's: its torch.export.Dim.
    open_axes: dict[int, Any]

    def batch_of(self, size: int) -> Any:
        return self.rows[torch.arange(size) % len(self.rows)]


def examples_with(
    name: str, checkpoint: str, module: Any, length: int, open_media: bool
) -> dict[str, Example]:
    """This input, then those that come with it, such as its mask."""
    config = getattr(module.config, "encoder", module.config)
    if name == "pixel_values":
        config = getattr(config, "vision_config", config)
    if name == "input_ids":
        return from_tokenizer(checkpoint, module, config.get_text_config(), length)
    if name not in ("pixel_values", "input_features", "input_values"):
        raise ValueError(f"no example is known for the input '{name}'. Add one here.")
    files = "preprocessor_config.json", "processor_config.json"
    if any(Path(checkpoint, file).exists() for file in files):
        examples = from_processor(checkpoint, name, config, length)
    else:
        examples = {name: Example(torch.randn(2, *configured_shape(name, config, length)), {})}
    return {
        key: Example(
            rows.to(module.dtype) if rows.is_floating_point() else rows, axes if open_media else {}
        )
        for key, (rows, axes) in ({name: examples[name]} | examples).items()
    }


def decoder_example(module: Any, length: int) -> Example:
    vocabulary = module.config.get_text_config(decoder=True).vocab_size
    return Example(torch.randint(vocabulary, (2, length or 5)), token_axes(module, length))


def from_tokenizer(checkpoint: str, module: Any, config: Any, length: int) -> dict[str, Example]:
    """As for pairs of texts, of which the second is padded."""
    ids = torch.randint(config.vocab_size, (2, length or EXAMPLE_LENGTH))
    mask, types = torch.ones_like(ids), torch.zeros_like(ids)
    mask[1, 1 + ids.shape[1] * 2 // 3 :] = 0
    types[:, ids.shape[1] // 2 :] = int(getattr(config, "type_vocab_size", 2) > 1)
    given = {"input_ids": ids, "attention_mask": mask}
    if "token_type_ids" in tokenizer_outputs(checkpoint, module.config):
        given["token_type_ids"] = types
    return {name: Example(rows, token_axes(module, length)) for name, rows in given.items()}


def tokenizer_outputs(checkpoint: str, config: Any) -> list[str]:
    """The tokenizer is not loaded, as its vocabulary may need a library that is not pinned."""
    settings = tokenization_auto.get_tokenizer_config(checkpoint)
    named = settings.get("tokenizer_class") or getattr(config, "tokenizer_class", None)
    usual = tokenization_auto.TOKENIZER_MAPPING_NAMES.get(config.model_type)
    classes = (
        tokenization_auto.tokenizer_class_from_name(name.removesuffix("Fast"))
        for name in filter(None, (named, usual))
    )
    if given := settings.get("model_input_names"):
        return list(given)
    for kind in filter(None, classes):
        with contextlib.suppress(ImportError):  # a stand-in for a class whose library is missing
            return list(kind.model_input_names)
    return []


def token_axes(module: Any, length: int) -> dict[int, Any]:
    if length:
        return {}
    names = "max_position_embeddings", "max_target_positions"
    longest = max(getattr(module.config, name, None) or 0 for name in names)
    for name, table in module.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None):
            longest -= table.padding_idx + 1  # RoBERTa counts from there
    return {1: torch.export.Dim.AUTO(max=longest if longest > 0 else None)}


def from_processor(checkpoint: str, name: str, config: Any, length: int) -> dict[str, Example]:
    """An axis is open if its size follows that of the image or the sound."""
    if name == "pixel_values":
        processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
        channels = getattr(config, "num_channels", 3)
        sizes = [(224, 224), (300, 200), (200, 300)]
        samples = [np.random.randint(256, size=(2, *size, channels), dtype="u1") for size in sizes]
        options = {}
    else:
        processor = transformers.AutoFeatureExtractor.from_pretrained(checkpoint)
        rate = processor.sampling_rate
        samples = [np.random.randn(2, n).astype("f4") for n in (length or rate, rate * 3 // 2)]
        options = {"sampling_rate": rate}
    first, *others = (processor(list(each), return_tensors="pt", **options) for each in samples)
    examples = {}
    for key, rows in first.items():
        axes = {
            axis: torch.export.Dim.AUTO
            for axis, size in enumerate(rows.shape)
            if not length and any(other[key].shape[axis] != size for other in others)
        }
        examples[key] = Example(rows, axes)
    return examples


def configured_shape(name: str, config: Any, length: int) -> list[int]:
    """For a checkpoint without a processor."""
    if name == "pixel_values":
        size = getattr(config, "image_size", 224)
        sizes = [size, size] if isinstance(size, int) else size
        return [getattr(config, "num_channels", 3), *sizes]
    if name == "input_features":
        return [config.num_mel_bins, 2 * config.max_source_positions]
    return [length or 16_000]  # one second of sound
