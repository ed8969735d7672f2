"""Reads a model and its external data, and the values that the user fixes."""

import difflib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ...pytorch.exporter.refusal import Refusal

#: What converters write for a size that has no name.
_NAMELESS = ("", "?", "None", "-1")


def read_model(source: Path) -> Any:
    """Without its external data."""
    data = source.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise Refusal(f"{source} is only a pointer of Git LFS. Run git lfs pull.")
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        model = None
    if not (model and model.graph.output and model.opset_import):
        raise Refusal(f"{source} is cut short, or is no ONNX model. Download or export it again.")
    for opset in (each for each in model.opset_import if each.domain == "ai.onnx"):
        opset.domain = ""
    return model


def external_bytes(source: Path, name: str, location: str, offset: int, length: int) -> Any:
    """Links are followed, as the model hub's cache is made of them."""
    relative = Path(location)
    if relative.is_absolute() or ".." in relative.parts:
        raise Refusal(
            f"the data of '{name}' is said to be in {location}, but it must be in the model's own "
            "folder. Save the model again with its data beside it."
        )
    if not (file := source.parent / relative).is_file():
        raise Refusal(
            f"the data of '{name}' is in {file}, which is missing. Copy it beside the model."
        )
    if file.stat().st_size < offset + length:
        raise Refusal(f"{file} is cut short: it lacks the data of '{name}'. Download it again.")
    return np.memmap(file, np.uint8, "c", offset, length) if length else np.empty(0, np.uint8)


def inputs_of(model: Any) -> list[Any]:
    """Old files list their weights among them."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in stored]


def sizes_of(input: Any) -> list[int | str | None]:
    """Each is a number, a name or neither."""
    if not input.type.tensor_type.elem_type:
        raise Refusal(f"the input '{input.name}' is no tensor. Export the model with tensors.")
    if not input.type.tensor_type.HasField("shape"):
        raise Refusal(f"the input '{input.name}' has no shape. Export the model with its rank.")
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else (None if dim.dim_param in _NAMELESS else dim.dim_param)
        for dim in input.type.tensor_type.shape.dim
    ]


def dtype_of(input: Any) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(input.type.tensor_type.elem_type)


def read_fixed(model: Any, fixed: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, int]]:
    """The arrays of the inputs among them, and the named sizes."""
    inputs = {each.name: each for each in model.graph.input}
    names = {size for each in inputs_of(model) for size in sizes_of(each) if isinstance(size, str)}
    arrays, sizes = {}, {}
    for name, value in fixed.items():
        if name in inputs:
            arrays[name] = _array(inputs[name], value)
        elif name not in names:
            raise Refusal(
                _unknown(name, [*(each.name for each in inputs_of(model)), *sorted(names)])
            )
        elif type(value) is not int or value < 0:
            raise Refusal(f"the size {name} cannot be fixed at {value}. Give a whole number.")
        else:
            sizes[name] = value
    return arrays, sizes


def _unknown(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"Did you mean '{close[0]}'?" if close else f"It has {', '.join(known) or 'none'}."
    return f"'{name}' cannot be fixed, as the model has no such input or open size. {advice}"


def _array(input: Any, value: Any) -> Any:
    sizes, dtype = sizes_of(input), dtype_of(input)
    try:
        array = np.array(value, dtype)
        array = array.reshape([1] * len(sizes)) if array.size == 1 and set(sizes) <= {1} else array
        pairs = zip(sizes, array.shape, strict=True)
        fits = all(size == given or not isinstance(size, int) for size, given in pairs)
        if fits and (dtype.kind not in "iub" or (array == np.array(value)).all()):
            return array
    except (ValueError, TypeError, OverflowError):
        pass
    raise Refusal(
        f"the input '{input.name}' cannot be fixed at {json.dumps(value)}. "
        f"Give {dtype} numbers in the shape {sizes}."
    )
