"""Runs the model for `check`, and traces it to a portable artifact."""

import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from scons_mlir.frontends.jax.exporter.calling import describe_parameters, describe_result, is_array
from scons_mlir.frontends.jax.exporter.loading import load, running_model
from scons_mlir.frontends.pytorch.exporter.reads import Reads
from scons_mlir.frontends.pytorch.exporter.refusal import Refusal


def trace_model(request: dict[str, Any], reads: Reads) -> None:
    source, handover = Path(request["source"]), Path(request["handover"])
    with reads.watching(source.parent):
        example = load(source, request["function"], request["arguments"], Path(request["root"]))
        call = describe_parameters(example)
        leaves, tree = jax.tree.flatten((example.arguments, example.keywords))
        given = list(filter(is_array, leaves))
        _check_types(given, "takes")
        inputs = list(map(jnp.asarray, given))

        def forward(*arrays: Any) -> Any:
            rest = iter(arrays)
            arguments, keywords = tree.unflatten([next(rest) if is_array(x) else x for x in leaves])
            return example.function(*arguments, **keywords)

        jitted = jax.jit(forward, keep_unused=True)
        with running_model("the model failed on its example"):
            result = jitted(*inputs)
        if not jax.tree.leaves(result):
            raise Refusal("the model returns no array, so there is nothing to compile")
        _check_types(jax.tree.leaves(result), "returns")
        shapes = _open_shapes(example.shapes, inputs) if example.shapes else inputs
        with running_model("JAX could not export the model"):
            exported = export.export(jitted)(*shapes)
        if example.shapes:
            with running_model("the example does not have the sizes that were declared"):
                jax.eval_shape(exported.call, *inputs)
    (handover / "traced.mlirbc").write_bytes(exported.mlir_module_serialized)
    (handover / "call.json").write_text(json.dumps(call | describe_result(result)))
    _save_example(handover / "example.npz", {"in": inputs, "out": jax.tree.leaves(result)})


def _open_shapes(shapes: list[Any], inputs: list[Any]) -> list[Any]:
    if len(shapes) != len(inputs):
        raise Refusal(
            f"the example has {len(inputs)} arrays, and {len(shapes)} jax.ShapeDtypeStruct follow "
            "it. Give the example's values, and then any open sizes with one of those for each."
        )
    return [jax.ShapeDtypeStruct(a.shape, x.dtype) for a, x in zip(shapes, inputs, strict=True)]


def _check_types(arrays: list[Any], verb: str) -> None:
    for dtype in (array.dtype for array in arrays):
        if jnp.issubdtype(dtype, jax.dtypes.prng_key):
            raise Refusal(
                f"the model {verb} a typed random key. Pass its jax.random.key_data, and use "
                "jax.random.wrap_key_data in the function."
            )
        if dtype != jnp.bfloat16 and not (dtype.isbuiltin == 1 and dtype.kind in "biuf"):
            raise Refusal(
                f"the model {verb} an array of {dtype}. Use bool, integers of 8 to 64 bits, "
                "float16, bfloat16, float32 or float64."
            )


def _save_example(path: Path, arrays: dict[str, list[Any]]) -> None:
    """numpy.savez would put the time of day in it."""
    with zipfile.ZipFile(path, "w") as archive:
        for kind, position, x in ((k, n, x) for k in arrays for n, x in enumerate(arrays[k])):
            with archive.open(
                zipfile.ZipInfo(f"{kind}{position}.npy"), "w", force_zip64=True
            ) as file:
                np.save(file, np.asarray(x, np.float32 if x.dtype == jnp.bfloat16 else None))
