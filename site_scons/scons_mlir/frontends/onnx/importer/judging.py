"""What ONNX Runtime computes from given or made-up inputs, for `check`."""

import argparse
import contextlib
import itertools
import math
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.reference
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ...pytorch.exporter.refusal import Refusal
from .files import dtype_of, external_bytes, inputs_of, read_fixed, read_model, sizes_of
from .for_the_judge import make_unsigned, nudge

#: For open sizes, in the order of trying. A network that halves an image needs a large one.
_SIZES = (8, 64, 224)
#: The bounds of integers, likewise.
_INTEGERS = ((0, 7), (0, 1), (1, 1), (0, 0))
_FATAL = 4  # ONNX Runtime's level of logging
_Run = Callable[[dict[str, Any]], list[Any]]


def judge(
    source: Path, fixed: Mapping[str, Any], files: list[Path], options: Sequence[str], output: Path
) -> None:
    """Writes a .npz of in0, … and out0, …. `options` are the executable's."""
    model = read_model(source)
    arrays, sizes = read_fixed(model, fixed)
    inputs = [each for each in inputs_of(model) if each.name not in arrays]
    if len(files) > len(inputs):
        raise Refusal(f"the model takes {len(inputs)} input(s), and got {len(files)}")
    given = {each.name: _read(file, each) for each, file in zip(inputs, files, strict=False)}
    for each, array in zip(inputs, given.values(), strict=False):
        sizes |= {
            n: size
            for n, size in zip(sizes_of(each), array.shape, strict=False)
            if isinstance(n, str)
        }
    run, reasons = _runner(model, source, is_changed=make_unsigned(model)), []
    for made_up in _made_up(inputs[len(given) :], sizes, options):
        try:
            results = run(arrays | given | made_up)
        except Exception as error:  # both raise many kinds
            reasons.append(str(error).strip().rpartition("Status Message: ")[2])
        else:
            saved = {"in": [*(given | made_up).values()], "out": results}
            with contextlib.suppress(Exception):  # if it quantizes another type than f32
                if nudge(model):
                    saved["nudged"] = _runner(model, source, is_changed=True)(
                        arrays | given | made_up
                    )
            return _save(saved, output)
    raise Refusal(
        f"the reference cannot run the model on {'these' if files else 'random'} inputs: "
        f"{reasons[0]}\nGive inputs that suit it with args='--input FILE ...'."
    )


def _runner(model: Any, source: Path, is_changed: bool) -> _Run:
    """The graph as it is written: ONNX Runtime's rewrites would round quantized ones otherwise."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it keeps a record of its use, for its maker
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        given = _with_data(model, source).SerializeToString() if is_changed else source
        engine = onnxruntime.InferenceSession(given, options, ["CPUExecutionProvider"])
    except Exception:  # it lacks the opset, an operator or a type
        engine = onnx.reference.ReferenceEvaluator(_with_data(model, source))
    return lambda feeds: list(engine.run(None, feeds))


def _with_data(model: Any, source: Path) -> Any:
    """ONNX's own loader refuses links."""
    for tensor in filter(uses_external_data, model.graph.initializer):
        place, length = ExternalDataInfo(tensor), math.prod(tensor.dims)
        length *= onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        span = place.offset or 0, place.length or length
        tensor.raw_data = external_bytes(source, tensor.name, place.location, *span).tobytes()
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return model


def _read(file: Path, input: Any) -> Any:
    try:
        array = np.load(file)
    except (OSError, ValueError, EOFError) as error:
        raise Refusal(f"{file} cannot be read: {error}. Save it with numpy.save.") from None
    if array.dtype.kind == "f" and dtype_of(input).kind == "V":  # a file has f32 for bf16
        return array.astype(dtype_of(input))
    return array


def _made_up(
    inputs: list[Any], known: Mapping[str, int], options: Sequence[str]
) -> Iterator[dict[str, Any]]:
    parser = argparse.ArgumentParser(allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int)
    asked, _ = parser.parse_known_args(options)
    for size, (least, most) in itertools.product([asked.size] if asked.size else _SIZES, _INTEGERS):
        random, sizes, arrays = np.random.default_rng(asked.seed), dict(known), {}
        for each in inputs:
            declared, dtype = sizes_of(each), dtype_of(each)
            shape = [
                _size(n, sizes, asked.size or 2 if axis == 0 and declared[1:] else size)
                for axis, n in enumerate(declared)
            ]
            whole = random.integers(least, 1 if dtype.kind == "b" else most, shape, endpoint=True)
            arrays[each.name] = np.asarray(
                whole if dtype.kind in "iub" else random.uniform(-1, 1, shape)
            ).astype(dtype)
        yield arrays


def _size(declared: int | str | None, known: dict[str, int], usual: int) -> int:
    """Exporters name a decoder's whole length as a sum, such as `past + 1`."""
    if not isinstance(declared, str):
        return usual if declared is None else declared
    terms = [term.strip() for term in declared.split("+")]
    total = sum(int(term) if term.isdigit() else known.setdefault(term, usual) for term in terms)
    return known.setdefault(declared, total)


def _save(arrays: Mapping[str, list[Any]], output: Path) -> None:
    """numpy.savez would put the time of day in it."""
    with zipfile.ZipFile(output, "w") as archive:
        for kind, some in arrays.items():
            for position, array in enumerate(map(np.asarray, some)):
                with archive.open(
                    zipfile.ZipInfo(f"{kind}{position}.npy"), "w", force_zip64=True
                ) as file:
                    np.save(file, array.astype(np.float32) if array.dtype.kind == "V" else array)
