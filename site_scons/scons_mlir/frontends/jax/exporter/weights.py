"""Takes the arrays that the function has closed over out of its program.

JAX writes them as constants, and writes an array that the function itself fills as a scalar.
"""

import json
import re
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxlib.mlir import ir

from scons_mlir.frontends.stablehlo.reader.upstream import ops_in, replace

#: Integers up to this many may be sizes, which the lowering must see.
_MOST_SIZES = 64
_FLOATS = ("bf16", "f16", "f32", "f64")
_INTEGERS = tuple(f"{sign}i{width}" for sign in ("", "u") for width in (8, 16, 32, 64))


def take_weights(module: Any, folder: Path) -> None:
    """Each goes to a file of its name, and weights.json has their types."""
    listed: dict[str, tuple[str, list[int]]] = {}
    for op in ops_in(module, lambda name: name == "stablehlo.constant"):
        value, type = op.attributes["value"], op.results[0].type
        element, count = str(type.element_type), np.prod(type.shape)
        is_weight = (
            count > 1 if element in _FLOATS else element in _INTEGERS and count > _MOST_SIZES
        )
        if is_weight and isinstance(value, ir.DenseElementsAttr) and not value.is_splat:
            name = f"weight{len(listed)}"
            listed[name] = element.upper().replace("UI", "U"), type.shape
            (folder / name).write_bytes(_data_of(value, element))
            replace(op, "weight", {"name": ir.StringAttr.get(name)})
    (folder / "weights.json").write_text(json.dumps(listed))


def _data_of(value: Any, element: str) -> bytes:
    if element != "bf16":  # which Python's buffers cannot describe
        return np.asarray(value).tobytes()
    text = str(value)
    if text.startswith('dense<"0x'):
        return bytes.fromhex(text.split('"')[1][2:])
    words = re.findall(r"[\w.+-]+", text.partition(" : ")[0].removeprefix("dense"))
    bits = [int(w, 16) if "x" in w else jnp.bfloat16(float(w)).view(np.uint16) for w in words]
    return np.array(bits, np.uint16).tobytes()
