"""Which matrices quantize= converts, and to what."""

import json

import gguf
import numpy as np
import pytest

from gguf_support import load_weights, make_checkpoint, values_of
from scons_mlir.errors import UserError
from scons_mlir.frontends.gguf import tensors
from scons_mlir.frontends.gguf.quantizing import quantized
from support import save_weights

OUTPUT, EMBEDDING = "lm_head.weight", "model.embed_tokens.weight"
MATRIX = np.random.default_rng(0).normal(size=(3, 32)).astype(np.float32)


def quantize(folder, kind, weights=None, **config):
    if weights:
        save_weights(folder / "model.safetensors", weights)
        (folder / "config.json").write_text(json.dumps(config))
    (folder / "out").mkdir()
    tensors.write_safetensors(folder / "out/model.safetensors", quantized(folder, "mine", kind))
    return load_weights(folder / "out")


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
@pytest.mark.parametrize("stored", ["F32", "F16", "BF16"])
def test_the_numbers_are_those_of_the_gguf_package(tmp_path, monkeypatch, kind, stored):
    monkeypatch.setattr(tensors, "_SLAB", 3000)
    folder = make_checkpoint(tmp_path, intermediate_size=40)
    rounded = {
        name: gguf.quantize(values, gguf.GGMLQuantizationType[stored]).view(np.uint8)
        for name, values in load_weights(folder).items()
    }
    shapes = {name: values.shape for name, values in load_weights(folder).items()}
    written = {n: tensors.Tensor(stored, shapes[n], a.nbytes, [a]) for n, a in rounded.items()}
    tensors.write_safetensors(folder / "model.safetensors", written)
    arrays = quantize(folder, kind)
    for name, values in load_weights(folder).items():
        is_left = values.ndim == 1 or "down_proj" in name  # whose 40 columns fill no blocks
        assert (name in arrays) == is_left
        if not is_left:
            own = gguf.GGMLQuantizationType["Q8_0" if name == OUTPUT else kind]
            values = gguf.dequantize(gguf.quantize(values.astype(np.float32), own), own)
        np.testing.assert_array_equal(values_of(arrays, name), values, name)


@pytest.mark.parametrize(
    ("names", "is_tied", "finer"),
    [
        ([EMBEDDING], True, [EMBEDDING]),
        ([OUTPUT], True, [OUTPUT]),
        ([EMBEDDING, OUTPUT], True, [EMBEDDING, OUTPUT]),
        ([EMBEDDING, OUTPUT], False, [OUTPUT]),
    ],
)
def test_the_output_matrix_keeps_eight_bits(tmp_path, names, is_tied, finer):
    weights = dict.fromkeys([*names, "other.weight"], MATRIX)
    arrays = quantize(tmp_path, "Q4_0", weights, tie_word_embeddings=is_tied)
    assert [name for name in weights if f"{name}.quants" in arrays] == finer


def test_other_tensors_are_copied(tmp_path):
    others = {"steps": np.array(7, np.int32), "none": MATRIX[:0], "table": MATRIX}
    arrays = quantize(tmp_path, "Q8_0", {"a.weight": MATRIX, **others})
    for name, values in others.items():
        np.testing.assert_array_equal(arrays[name], values, strict=True)


@pytest.mark.parametrize(
    ("weights", "config", "message"),
    [
        ({"a.weight": np.where(MATRIX > 1, np.nan, MATRIX)}, {}, "a.weight in mine holds NaN"),
        ({"a.weight": MATRIX * 1e6}, {}, "a.weight in mine .* scale overflows"),
        ({"a.weight": MATRIX[:, :31]}, {}, "nothing to quantise"),
        ({"a.weight": MATRIX.astype(np.int8), "b.weight": MATRIX}, {}, "quantised already"),
        ({"a.weight.quants": MATRIX.astype(np.int8), "b.weight": MATRIX}, {}, "quantised already"),
        ({"a.weight": MATRIX}, {"quantization_config": {"bits": 4}}, "quantised already"),
    ],
)
def test_refusals(tmp_path, weights, config, message):
    with pytest.raises(UserError, match=message):
        quantize(tmp_path, "Q4_0", weights, **config)
