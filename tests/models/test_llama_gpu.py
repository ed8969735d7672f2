"""What llama asks of a GPU, by the emulator's counts on a small checkpoint."""

import json
import subprocess
import sys

import numpy as np
import pytest

import llama_support
from cuda_support import machine_code, spilling
from emulator_support import variables
from support import Project, refusal

CONFIG = {"hidden_size": 128, "intermediate_size": 384, "num_attention_heads": 4}
CONFIG |= {"num_key_value_heads": 2, "max_position_embeddings": 4096}
LAYERS = 2
#: With <s>: short, one padded chunk, a short start, a padded start, and whole chunks.
LENGTHS = [48, 49, 129, 200, 512]
TEXT = "".join(np.random.default_rng(0).choice(list("abcdefghij "), max(LENGTHS)))
REQUESTS = [{"prompt": TEXT[: n - 1], "tokens": 3, "raw": True} for n in LENGTHS]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("checkpoint"))
    make = {"config": CONFIG, "dtype": "bfloat16"}
    requests = [{"make": make}, {"dtype": "bfloat16"}]
    given = {"folder": folder, "prompts": REQUESTS}
    return folder, *llama_support.ask_transformers([each | given for each in requests])


@pytest.fixture(scope="module")
def llama(checkpoint, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("llama"))
    return llama_support.build(project, "sm_80", f"checkpoint={checkpoint[0]}", "module", "build")


def counts_of(monkeypatch, file, work):
    for name, value in variables(counts=file, order="shuffle:1").items():
        monkeypatch.setenv(name, value)
    work()
    return json.loads(file.read_text())


def total(counts, name):
    return sum(kernel[name] for kernel in counts["kernels"].values())


@pytest.mark.parametrize("order", ["reverse", "shuffle:2"])
def test_prompts_of_any_length_agree_with_transformers(checkpoint, llama, monkeypatch, order):
    monkeypatch.setenv("SCONS_MLIR_EMULATOR_ORDER", order)
    for request, expected in zip(REQUESTS[:-1], checkpoint[1], strict=False):
        llama_support.assert_same_answer(llama, request, expected, tolerance=2e-3)


def test_a_long_prompt_is_replayed_on_tensor_cores(checkpoint, llama, monkeypatch, tmp_path):
    def run():
        llama.run("--raw", "--prompt", REQUESTS[-1]["prompt"], "--tokens", "1", "--logits", logits)

    logits = tmp_path / "logits.npy"
    counts = counts_of(monkeypatch, tmp_path / "counts.json", run)
    np.testing.assert_allclose(np.load(logits), checkpoint[1][-1]["logits"], 0, 2e-3)
    assert total(counts, "tensor_multiply_adds") > 9 * total(counts, "multiply_adds")
    assert total(counts, "launches") <= 4 * (9 * LAYERS + 2) + 3
    assert counts["graph_launches"] == 3
    assert total(counts, "bank_conflicts_in_loops") == 0
    assert spilling(machine_code(llama)) == []


def test_attention_in_a_full_cache_is_split(llama, monkeypatch, tmp_path):
    script = "import llama, numpy; llama.decode(numpy.int32([5, 2047]))"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(llama.path.with_name("emulator")))
    counts = counts_of(
        monkeypatch,
        tmp_path / "counts.json",
        lambda: subprocess.run([sys.executable, "-c", script], cwd=llama.path.parent, check=True),
    )
    (attention,) = (kernel for name, kernel in counts["kernels"].items() if "attention" in name)
    assert attention["blocks"] >= 64 * LAYERS
    assert total(counts, "launches") <= 5 * LAYERS + 3


def test_a_chunk_is_cut_to_the_context_and_may_not_be_tiny(checkpoint, project):
    given = llama_support.MODEL, f"checkpoint={checkpoint[0]}", "target=sm_80", "until=import"
    assert "chunk=48 must be from 64" in refusal(project.try_scons(*given, "chunk=48"))
    project.scons(*given, "chunk=1000", "context=200")
    (export,) = project.root.glob("build/llama/*-export.mlir")
    assert "@extend(%step: tensor<210xi32>" in export.read_text()


def test_bf16_activations_are_as_good_as_those_of_transformers(checkpoint, project, tmp_path):
    folder, exact, rounded = checkpoint
    llama = llama_support.build(project, "sm_80", f"checkpoint={folder}", "activations=bf16")
    for request, expected, theirs in list(zip(REQUESTS, exact, rounded, strict=True))[::3]:
        logits = tmp_path / "logits.npy"
        llama.run("--raw", "--prompt", request["prompt"], "--tokens", "1", "--logits", logits)
        ours, theirs = (
            np.linalg.norm(np.subtract(each, expected["logits"]))
            for each in (np.load(logits), theirs["logits"])
        )
        assert 1e-3 < ours <= theirs
