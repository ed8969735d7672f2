"""Tiny random checkpoints cover the architecture's variants, and what is refused."""

import json
import re
import shutil

import numpy as np
import pytest

import llama_support
from emulator_support import every_emulation
from support import Project, refusal, stages_run

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
TRIMMING_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}\n[{{ message.role }}] "
    "{{ message.content | trim }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
    "{{ strftime_now('%C') if strftime_now is defined else 'undated' }}"  # the century holds still
)
GROUPED = {"hidden_size": 48, "intermediate_size": 70, "num_attention_heads": 6}
GROUPED |= {"num_key_value_heads": 2, "tie_word_embeddings": True}
VARIANTS = {
    "grouped tied bf16": {"config": GROUPED, "dtype": "bfloat16"},
    "separate f16 sharded llama3": {
        "config": {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
        | {"rope_parameters": LLAMA3_ROPE, "rms_norm_eps": 0.01},
        "dtype": "float16",
        "shard": "40KB",
        "chat_template": TRIMMING_TEMPLATE,
    },
    "one key head f32 biased linear": {
        "config": {"hidden_size": 30, "intermediate_size": 37, "num_attention_heads": 3}
        | {"num_key_value_heads": 1, "head_dim": 14, "attention_bias": True, "mlp_bias": True}
        | {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0}},
        "dtype": "float32",
    },
}
BASE = "grouped tied bf16"
RETRAINED = {"retrained": VARIANTS[BASE] | {"seed": 1}}
UNTIED = {"config": GROUPED | {"tie_word_embeddings": False}, "dtype": "bfloat16"}
SHORT_ROPE = {k: v for k, v in LLAMA3_ROPE.items() if k != "original_max_position_embeddings"}
#: Tied but with a head of its own, with RoPE's length left out, and with a map of special tokens.
OLDER = {
    "config.json": {"tie_word_embeddings": True, "max_position_embeddings": 32}
    | {"rope_parameters": SHORT_ROPE},
    "tokenizer.json": {"added_tokens": []},
    "tokenizer_config.json": {"bos_token": "</s>", "eos_token": None},
    "special_tokens_map.json": {"bos_token": "<s>"}
    | {"eos_token": {"content": "</s>", "normalized": False, "lstrip": True}},
}
#: The same model: the length at the top wins, and a list of added tokens silences the map.
NEWER = OLDER | {
    "config.json": {"tie_word_embeddings": True, "original_max_position_embeddings": 32}
    | {"rope_parameters": LLAMA3_ROPE | {"original_max_position_embeddings": 64}},
    "tokenizer_config.json": {"added_tokens_decoder": {}},
    "special_tokens_map.json": {"bos_token": "</s>"},
}
EDITED = {
    "older": (UNTIED, OLDER),
    "newer": (UNTIED, NEWER),
    "older with one matrix": (VARIANTS[BASE], OLDER),
    "base with a head": (UNTIED, {"config.json": {"tie_word_embeddings": True}}),
}
REQUESTS = [
    {"prompt": "a", "tokens": 6},
    {"prompt": "fifteen letters", "tokens": 6, "raw": True},  # with <s>, exactly one chunk
    {"prompt": "\u3000 A prompt that runs over several chunks, with é in it.\n", "tokens": 12},
]
CONTEXT = "context=120"


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkpoints")
    recipes = VARIANTS | RETRAINED
    requests = [
        {"folder": str(root / n), "make": r, "prompts": REQUESTS} for n, r in recipes.items()
    ]
    for name, (recipe, edits) in EDITED.items():
        make = recipe | {"chat_template": TRIMMING_TEMPLATE}
        folder = str(root / name)
        requests += [{"folder": folder, "make": make, "edits": edits, "prompts": REQUESTS}]
    answers = zip([*recipes, *EDITED], llama_support.ask_transformers(requests), strict=True)
    return {name: (root / name, given) for name, given in answers}


@pytest.fixture(scope="module")
def base(checkpoints, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("base"))
    return llama_support.build(project, "cpu", f"checkpoint={checkpoints[BASE][0]}", CONTEXT)


@pytest.fixture
def copy(checkpoints, tmp_path):
    return shutil.copytree(checkpoints[BASE][0], tmp_path / "my weights")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_same_answers(llama, answers, *options):
    for request, expected in zip(REQUESTS, answers, strict=True):
        llama_support.assert_same_answer(llama, request, expected, *options, tolerance=1e-3)


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_agrees_with_transformers(checkpoints, project, target, name, monkeypatch):
    folder, answers = checkpoints[name]
    llama = llama_support.build(project, target, f"checkpoint={folder}", CONTEXT)
    for _ in every_emulation(target, monkeypatch):
        assert_same_answers(llama, answers)


def test_the_executable_takes_other_weights_of_the_same_shape(checkpoints, base):
    folder, answers = checkpoints["retrained"]
    assert_same_answers(base, answers, "--checkpoint", folder)


def test_new_weights_recompile_nothing(checkpoints, project, copy):
    arguments = (llama_support.MODEL, f"checkpoint={copy}", CONTEXT)
    project.scons(*arguments)
    shutil.copy(checkpoints["retrained"][0] / "model.safetensors", copy)
    assert stages_run(project.scons(*arguments, "cache=off")) == ["checkpoint", "weights"]


def test_the_older_spelling_of_rope_settings_means_the_same(checkpoints, project, tmp_path):
    folder, answers = checkpoints["separate f16 sharded llama3"]
    older = shutil.copytree(folder, tmp_path / "older")
    scaling = dict(LLAMA3_ROPE)
    edit_config(
        older, rope_parameters=None, rope_theta=scaling.pop("rope_theta"), rope_scaling=scaling
    )
    llama = llama_support.build(project, "cpu", f"checkpoint={older}", CONTEXT)
    assert_same_answers(llama, answers)
    assert_same_answers(llama, answers, "--checkpoint", folder)


def test_files_that_overlap_are_read_as_transformers_reads_them(checkpoints, project, tmp_path):
    folder, answers = checkpoints["older"]
    llama = llama_support.build(project, "cpu", f"checkpoint={folder}", CONTEXT)
    assert_same_answers(llama, answers)
    for other, expected in (checkpoints["newer"], checkpoints["older with one matrix"]):
        assert_same_answers(llama, expected, "--checkpoint", other)
    settings = project.root / "build/llama/settings.cpp"
    built = settings.read_bytes()
    project.scons(llama_support.MODEL, f"checkpoint={checkpoints['newer'][0]}", CONTEXT, settings)
    assert settings.read_bytes() == built

    changed = shutil.copytree(folder, tmp_path / "changed")
    (changed / "special_tokens_map.json").write_text('{"bos_token": "x"}')
    assert "has another bos_token" in refusal(llama.try_run("--checkpoint", changed, input=b"a"))


def test_an_executable_for_one_matrix_refuses_a_head_of_its_own(checkpoints, base):
    done = base.try_run("--raw", "--checkpoint", checkpoints["base with a head"][0], input=b"a")
    assert "has an lm_head.weight of its own" in refusal(done)


def test_generation_stops_when_the_context_is_full(base):
    done = base.run("--prompt", "x" * 117, "--tokens", "50")
    assert "context of 120 tokens is full" in done.stderr
    assert "decode: 2 tokens" in done.stderr


def test_a_system_prompt_needs_a_template(base):
    assert "has no chat template" in refusal(base.try_run("--system", "a", "--prompt", "b"))


def test_benchmark_prints_both_rates(base):
    lines = base.run("--benchmark", "1").stdout
    assert re.fullmatch(r"prefill [\d.]+ tok/s\ndecode [\d.]+ tok/s\n", lines)


def test_sampling_follows_the_logits(base, tmp_path):
    base.run("--prompt", "a", "--logits", tmp_path / "logits.npy")
    weights = np.exp(np.load(tmp_path / "logits.npy") / 0.5)
    greedy = base.run("--prompt", "a", "--tokens", "1").stdout
    options = ("--prompt", "a", "--tokens", "1", "--temperature", "0.5")
    drawn = [base.run(*options, "--seed", str(seed)).stdout for seed in range(200)]
    assert drawn.count(greedy) / 200 >= weights.max() / weights.sum() - 0.1
    assert len(set(drawn)) > 1


def truncate(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])


def rename_a_weight(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(b"layers.1.mlp.up_proj", b"layers.1.mlp.xx_proj"))


def changed(**changes):
    return lambda folder: edit_config(folder, **changes)


DAMAGE = [
    (truncate, "truncated"),
    (rename_a_weight, "lacks the weight 'model.layers.1.mlp.up_proj.weight'"),
    (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors"),
    (
        lambda folder: (folder / "model.safetensors").write_text("version https"),
        "not a safetensors",
    ),
    (lambda folder: (folder / "config.json").write_text("{"), "config.json"),
    (changed(model_type="gpt2"), "model_type"),
    (changed(hidden_act="gelu"), "hidden_act"),
    (changed(rope_scaling={"type": "spiral", "factor": 2.0}), "rope_type"),
]
ONLY_WHEN_BUILDING = [
    (changed(quantization_config={"bits": 4}), "quantized"),
    (changed(intermediate_size=71), "has shape (70, 48)"),
    (changed(hidden_size="48"), "hidden_size"),
    (lambda folder: (folder / "chat_template.jinja").write_text("{{ 1 }}"), "chat template"),
    (
        lambda folder: (folder / "chat_template.jinja").write_text(
            "{{ strftime_now('%Y') | int - 1 }}{{ messages[0].content }}"
        ),
        "computes with today's date",
    ),
]
ONLY_WHEN_RUNNING = [
    (changed(rms_norm_eps=0.5), "rms_norm_eps is not what this executable was built for"),
    (lambda folder: (folder / "chat_template.jinja").write_text("x"), "another chat template"),
]


@pytest.mark.parametrize(("damage", "cause"), DAMAGE + ONLY_WHEN_BUILDING)
def test_the_build_refuses_a_bad_checkpoint(project, copy, damage, cause):
    damage(copy)
    done = project.try_scons(llama_support.MODEL, f"checkpoint={copy}", "-j1")
    assert cause in refusal(done)
    assert not list(project.root.rglob("*partial*"))
    assert not (project.root / "build/llama/cpu/llama").exists()


@pytest.mark.parametrize(("damage", "cause"), DAMAGE + ONLY_WHEN_RUNNING)
def test_the_executable_refuses_a_bad_checkpoint(base, copy, damage, cause):
    damage(copy)
    done = base.try_run("--checkpoint", copy, input=b"a")
    assert cause in refusal(done)
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("checkpoint=./nowhere", "is not a folder"),
        ("context=many", "whole number"),
        ("contxt=64", "Did you mean 'context'?"),
    ],
)
def test_bad_variables_are_refused(project, argument, cause):
    assert cause in refusal(project.try_scons(llama_support.MODEL, argument))
