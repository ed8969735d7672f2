"""llama gives, from a GGUF file, transformers' logits for the weights that gguf unpacks."""

import shutil

import gguf
import pytest

from gguf_support import QUANTIZED, load_weights, make_checkpoint, write_gguf
from llama_support import ask_transformers, assert_same_answer, build
from support import Project, refusal, save_weights

#: Both sides have the same weights. The CPU rounds the activations of quantised products to 16
#: bits, which moves logits of about 1 by up to 3e-4. In f32 they differ by 4e-6.
TOLERANCE = 1e-3
PROMPT = {"prompt": "the cat sat on the mat", "tokens": 3}
WIDE = {"hidden_size": 256, "intermediate_size": 256, "head_dim": 64, "num_hidden_layers": 1}
GEMMA = {"sliding_window": 8, "sliding_window_pattern": 2, "query_pre_attn_scalar": 16}
#: The matrices take the types in turn. A llama of one layer has nine.
FILES = {
    "llama": (WIDE, [*reversed(QUANTIZED), "BF16"]),
    "qwen2": ({"num_hidden_layers": 1}, "Q4_0"),
    "qwen3": ({"num_hidden_layers": 1, "head_dim": 32}, "F16"),
    "gemma3_text": ({**GEMMA, "tie_word_embeddings": True}, "Q8_0"),
    "phi3": (WIDE | {"sliding_window": 8}, ["Q4_K", "Q6_K", "Q5_K"]),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Their folder, and transformers' answer for each."""
    root = tmp_path_factory.mktemp("gguf")
    for family, (config, kinds) in FILES.items():
        folder = make_checkpoint(root / f"{family}-original", family, **config)
        write_gguf(folder, root / f"{family}.gguf", kinds, unpacked=root / family)
    rounded = load_weights(make_checkpoint(root / "rounded", num_hidden_layers=1))
    for name, values in rounded.items():
        if values.ndim == 2:
            kind = gguf.GGMLQuantizationType["Q8_0" if "lm_head" in name else "Q4_0"]
            rounded[name] = gguf.dequantize(gguf.quantize(values, kind), kind)
    save_weights(root / "rounded/model.safetensors", rounded)
    names = [*FILES, "rounded"]
    answers = ask_transformers([{"folder": str(root / n), "prompts": [PROMPT]} for n in names])
    return root, {name: answer for name, (answer,) in zip(names, answers, strict=True)}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.mark.parametrize(("family", "target"), [*((f, "cpu") for f in FILES), ("llama", "sm_80")])
def test_a_gguf_file(project, files, family, target):
    root, answers = files
    llama = build(project, target, f"checkpoint={root / family}.gguf", "context=64")
    assert_same_answer(llama, PROMPT, answers[family], tolerance=TOLERANCE)


def test_quantize(project, files, tmp_path):
    folder = make_checkpoint(tmp_path, num_hidden_layers=1)
    llama = build(project, "cpu", f"checkpoint={folder}", "quantize=q4_0", "context=64")
    assert_same_answer(llama, PROMPT, files[1]["rounded"], tolerance=TOLERANCE)


def test_a_program_refuses_a_type_that_only_has_more_arrays(project, tmp_path):
    folder, copies = make_checkpoint(tmp_path / "original", num_hidden_layers=1), []
    for kind in ("Q5_0", "Q4_0"):
        write_gguf(folder, tmp_path / f"{kind}.gguf", kind)
        llama = build(project, "cpu", f"checkpoint={tmp_path / kind}.gguf", "context=64")
        copies.append(shutil.copytree(llama.path.with_name("checkpoint"), tmp_path / kind))
    llama.run("--prompt", "Hi", "--tokens", "1", "--checkpoint", copies[1])
    assert "weight_types is not" in refusal(
        llama.try_run("--prompt", "Hi", "--checkpoint", copies[0])
    )
