"""Any checkpoint's own transformers model, with the inputs that its preprocessor gives."""

import inspect
import warnings
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from example_inputs import Example, decoder_example, examples_with


def model(checkpoint: str, length: int, dtype: str, batch: int = 0, open_media: bool = True) -> Any:
    """`open_media`: whether images and sounds may have any size that their processor gives."""
    if min(length, batch) < 0:
        raise ValueError("length= and batch= cannot be negative. Give a size, or 0 for any.")
    config = transformers.AutoConfig.from_pretrained(checkpoint)
    named = (config.architectures or [""])[0]
    module, loading = getattr(transformers, named, transformers.AutoModel).from_pretrained(
        checkpoint, dtype=dtype, output_loading_info=True
    )
    if missing := ", ".join(sorted(loading["missing_keys"])):
        warnings.warn(f"the checkpoint lacks these, so they are random: {missing}", stacklevel=1)
    if not batch and not takes_batches(module):
        warnings.warn("without a pad_token_id, this model takes batches of one", stacklevel=1)
        batch = 1

    parameters = inspect.signature(module.forward).parameters
    examples = examples_with(module.main_input_name, checkpoint, module, length, open_media)
    optional = list(examples)[1:]
    if "decoder_input_ids" in parameters:
        examples["decoder_input_ids"] = decoder_example(module, length)
    examples = in_calling_order(examples, module.main_input_name)
    batches = dict.fromkeys(examples, torch.export.Dim("batch", min=1))
    if (
        "pixel_values" in parameters
        and "pixel_values" not in examples
        and not runs(module, examples)
    ):
        images = examples_with("pixel_values", checkpoint, module, length, open_media)
        examples |= images
        batches |= dict.fromkeys(images, torch.export.Dim.DYNAMIC)  # CLIP pairs each with each
    ignore(module, [name for name in examples if name not in parameters])

    inputs: dict[str, Any] = {name: each.batch_of(batch or 2) for name, each in examples.items()}
    shapes: dict[str, Any] = {
        name: ({} if batch else {0: batches[name]}) | each.open_axes
        for name, each in examples.items()
    }
    if "use_cache" in parameters:
        inputs["use_cache"], shapes["use_cache"] = False, None
    with torch.no_grad():
        defaults = defaults_of(module, inputs, optional)
    return module, inputs, shapes, SimpleNamespace(defaults=defaults, batched=True)


def takes_batches(module: Any) -> bool:
    """A decoder classifies by its last token, which it finds by the padding."""
    config = module.config.get_text_config()
    classifies = type(module).__name__.endswith("ForSequenceClassification")
    is_decoder = classifies and hasattr(module, "score")
    return not is_decoder or config.pad_token_id is not None


def runs(module: Any, examples: dict[str, Example]) -> bool:
    try:
        module(**{name: each.rows for name, each in examples.items()})
    except (AttributeError, TypeError, ValueError):  # each is raised for an input that is None
        return False
    return True


def in_calling_order(examples: dict[str, Example], main: str) -> dict[str, Example]:
    """An executable takes its inputs by position, and only the last ones may be left out."""
    mask = ["attention_mask"] if main == "input_ids" else []
    first = [name for name in (main, *mask, "decoder_input_ids") if name in examples]
    return {name: examples[name] for name in first} | examples


def ignore(module: Any, names: list[str]) -> None:
    """A preprocessor may give more than the model reads, as BERT's tokenizer does DistilBERT."""
    if not names:
        return
    forward, kinds = module.forward, inspect.Parameter

    def ignoring(*arguments: Any, **keywords: Any) -> Any:
        return forward(*arguments, **{k: v for k, v in keywords.items() if k not in names})

    own = [p for p in inspect.signature(forward).parameters.values() if p.kind != p.VAR_KEYWORD]
    more = [kinds(name, kinds.KEYWORD_ONLY, default=None) for name in names]
    module.forward = ignoring
    module.forward.__signature__ = inspect.Signature([*own, *more])


def defaults_of(module: Any, inputs: dict[str, Any], optional: list[str]) -> dict[str, int]:
    """For each input where there is one: the value that means what leaving it out does."""
    defaults = {}
    for name in optional:
        if not inputs[name].is_floating_point():
            value = int(name.endswith("_mask"))
            filled = module(**inputs | {name: torch.full_like(inputs[name], value)})
            left_out = module(**{key: given for key, given in inputs.items() if key != name})
            if agree(filled, left_out):
                defaults[name] = value
    return defaults


def agree(first: Any, second: Any) -> bool:
    """Up to rounding, as a mask may select another kernel for attention."""
    pairs = zip(*map(torch.utils._pytree.tree_leaves, (first, second)), strict=True)
    return all(
        (a - b).abs().max() <= max(1e-4, 8 * torch.finfo(a.dtype).eps) * b.abs().max()
        for a, b in pairs
        if torch.is_tensor(a) and a.is_floating_point()
    )
