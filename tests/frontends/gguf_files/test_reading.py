"""What a GGUF file's tensors become, and which files are refused."""

import struct

import gguf
import numpy as np
import pytest

from gguf_support import (
    QUANTIZED,
    TOKENS,
    load_weights,
    make_checkpoint,
    read_header,
    values_of,
    write_file,
    write_gguf,
)
from scons_mlir.errors import UserError
from scons_mlir.frontends.gguf import tensors
from scons_mlir.frontends.gguf.architecture import Model
from scons_mlir.frontends.gguf.config import config_of
from scons_mlir.frontends.gguf.reader import read
from scons_mlir.frontends.gguf.vocabulary import Vocabulary
from support import refusal

UP = "blk.0.ffn_up.weight"
ZEROS = np.zeros(64, np.float32), "F32"


def convert(file):
    model = Model(read([file]))
    config_of(model)
    Vocabulary(model.file).tokenizer()
    tensors.write_safetensors(file.with_name("model.safetensors"), model.tensors())
    return load_weights(file.parent)


@pytest.mark.parametrize("kind", [*QUANTIZED, "F32", "F16", "BF16"])
def test_every_number_is_kept(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(tensors, "_SLAB", 7000)  # several slabs, which heads do not divide
    sizes = {"hidden_size": 512, "intermediate_size": 256, "head_dim": 64, "num_hidden_layers": 1}
    folder = make_checkpoint(tmp_path / "tiny", attention_bias=True, **sizes)
    expected = write_gguf(folder, tmp_path / "a.gguf", kind)
    arrays = convert(tmp_path / "a.gguf")
    for name, values in expected.items():
        np.testing.assert_array_equal(values_of(arrays, name), values, name)
        assert (name in arrays) == (values.ndim == 1 or kind not in QUANTIZED)


def test_arrays_are_aligned_and_leave_no_gaps(tiny, tmp_path):
    write_gguf(tiny, tmp_path / "a.gguf", ["Q5_1", "Q8_0", "F16"])
    arrays = convert(tmp_path / "a.gguf")
    header, start = read_header(tmp_path / "model.safetensors")
    assert any(array.nbytes % 64 for array in arrays.values())
    end = 0
    for name in sorted(header, key=lambda name: header[name]["data_offsets"]):
        assert header[name]["data_offsets"][0] == end
        assert (start + end) % (arrays[name].itemsize if arrays[name].nbytes % 64 else 64) == 0
        end += arrays[name].nbytes
    assert (tmp_path / "model.safetensors").stat().st_size == start + end


def test_biases_that_a_file_leaves_out_are_zero(tiny, tmp_path):
    write_gguf(tiny, tmp_path / "a.gguf", tensors={"blk.1.attn_output.bias": (ZEROS[0] + 1, "F32")})
    arrays = convert(tmp_path / "a.gguf")
    assert arrays["model.layers.1.self_attn.o_proj.bias"].tolist() == [1] * 64
    assert arrays["model.layers.0.self_attn.k_proj.bias"].tolist() == [0] * 32


@pytest.mark.parametrize(
    ("metadata", "extra", "message"),
    [
        ({"general.architecture": "mamba"}, {}, "architecture 'mamba'"),
        ({"general.architecture": "clip"}, {}, "mmproj"),
        ({"general.type": "adapter"}, {}, "LoRA"),
        ({"llama.expert_count": 8}, {}, "mixture of experts"),
        ({"llama.attention.causal": False}, {}, "not causal"),
        ({"llama.block_count": 2**30}, {}, "1073741824 layers"),
        ({"llama.block_count": None}, {}, "lacks llama.block_count"),
        ({"llama.attention.head_count": 0}, {}, "head_count is 0"),
        ({"llama.feed_forward_length": [96, 32]}, {}, r"feed_forward_length is \[96, 32\]"),
        ({"llama.embedding_length": 32}, {}, "token_embd.weight has the shape"),
        ({"llama.rope.dimension_count": 8}, {}, "dimension_count = 8"),
        ({"llama.rope.freq_base": float("nan")}, {}, "freq_base is nan"),
        ({"llama.rope.scaling.type": "spiral"}, {}, "'spiral' RoPE"),
        ({"tokenizer.ggml.model": "t5"}, {}, "tokenizer 't5'"),
        ({"tokenizer.ggml.pre": "novel"}, {}, "pre-tokenizer 'novel'"),
        ({"tokenizer.ggml.tokens": [*TOKENS[:-1], "he"]}, {}, "'he' twice"),
        ({"tokenizer.ggml.token_type": [1]}, {}, "token_type has 1 items"),
        ({"split.count": 2}, {}, "one of 2 parts"),
        ({}, {UP: None}, f"lacks the tensor {UP}"),
        ({}, {"blk.2.attn_norm.weight": ZEROS}, "tensor blk.2.attn_norm.weight"),
        ({}, {"rope_freqs.weight": (ZEROS[0][:8], "F32")}, "rope_freqs.weight is not positive"),
        ({}, {UP: (np.zeros((96, 84), np.uint8), "Q2_K")}, f"{UP} as type Q2_K"),
        ({}, {UP: (np.zeros((96, 34), np.uint8), "MXFP4")}, f"{UP} as type MXFP4"),
    ],
)
def test_models_that_are_refused(tiny, tmp_path, metadata, extra, message):
    write_gguf(tiny, tmp_path / "a.gguf", metadata=metadata, tensors=extra)
    with pytest.raises(UserError, match=rf"a\.gguf .*{message}"):
        convert(tmp_path / "a.gguf")


def header(*keys, version=3, count=0):
    return struct.pack("<4sIQQ", b"GGUF", version, count, len(keys)) + b"".join(keys)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "truncated"),
        (b"<!DOCTYPE html>", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"tjgg" + bytes(40), "came before GGUF"),
        (header(version=1), "version 1"),
        (header(version=3 << 24), "big-endian"),
        (header(count=2**60), f"claims {2**60} tensors"),
        (header(struct.pack("<Q", 2**63)), "truncated or damaged"),
        (header(struct.pack("<QcIIQ", 1, b"k", 9, 0, 2**62)), f"list of {2**62} items"),
        (header(struct.pack("<QcI", 1, b"k", 77)), "damaged: 77"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_foreign_files(tmp_path, content, message):
    (tmp_path / "a.gguf").write_bytes(content)
    with pytest.raises(UserError, match=rf"a\.gguf .*{message}"):
        convert(tmp_path / "a.gguf")


def test_a_vocabulary_alone(tmp_path):
    write_file(tmp_path / "a.gguf", "llama", {"tokenizer.ggml.tokens": TOKENS}, {})
    with pytest.raises(UserError, match="only a vocabulary"):
        convert(tmp_path / "a.gguf")


def test_any_cut_is_noticed_and_no_changed_byte_is_a_crash(tiny, tmp_path):
    write_gguf(tiny, file := tmp_path / "a.gguf", "Q4_0")
    whole, start = file.read_bytes(), gguf.GGUFReader(file).data_offset
    for length in [*range(0, start, 97), start, len(whole) - 40]:
        file.write_bytes(whole[:length])
        with pytest.raises(UserError, match="truncated"):
            convert(file)
    random, refused = np.random.default_rng(0), 0
    for at in [*range(0, 700, 5), *range(start - 700, start, 5)]:
        file.write_bytes(whole[:at] + random.bytes(1) + whole[at + 1 :])
        try:
            convert(file)
        except UserError:
            refused += 1
    assert refused > 200


def test_a_build_names_the_file_without_a_traceback(project, tiny):
    write_gguf(tiny, file := project.root / "cut.gguf")
    file.write_bytes(file.read_bytes()[:-1000])
    assert "cut.gguf is truncated" in refusal(project.try_scons("checkpoint=cut.gguf"))
    assert "lost.gguf is not a file" in refusal(project.try_scons("checkpoint=lost.gguf"))
    assert "name the file itself" in refusal(project.try_scons("checkpoint=."))
