"""Tiny random checkpoints of each family, against transformers. Prompts outgrow the windows."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import llama_support
from support import Executable, Project, refusal, succeeded

SIZES = {"hidden_size": 48, "intermediate_size": 72, "num_attention_heads": 4, "pad_token_id": None}
SIZES |= {"num_key_value_heads": 2}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
GEMMA = SIZES | {"head_dim": 16, "sliding_window": 9, "query_pre_attn_scalar": 24}
GEMMA |= {"num_hidden_layers": 3}
FACTORS = {"short_factor": [1.0, 1.2, 1.5], "long_factor": [1.1, 3.0, 9.0]}
CONFIGS = {
    "qwen2": SIZES
    | {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 21}
    | {"max_window_layers": 1, "rope_parameters": YARN | {"rope_theta": 300.0}},
    "qwen3": SIZES | {"model_type": "qwen3", "head_dim": 20, "tie_word_embeddings": True},
    "mistral": SIZES | {"model_type": "mistral", "sliding_window": 7},
    "gemma3_text": GEMMA
    | {"model_type": "gemma3_text", "final_logit_softcapping": 3.0}
    | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
    | {
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 2000.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        }
    },
    "phi3": SIZES
    | {"model_type": "phi3", "sliding_window": 40, "original_max_position_embeddings": 32}
    | {"rope_parameters": {"rope_type": "longrope", "partial_rotary_factor": 0.5, **FACTORS}},
}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "image_size": 28}
#: As transformers 4 wrote them, with what it leaves out. Each has a config, edits and dropped keys.
SPELLINGS = {
    "yarn with all its settings": (
        SIZES | {"model_type": "qwen3", "head_dim": 32, "attention_bias": True},
        {
            "rope_theta": 1000,
            "sliding_window": 5,  # not in use
            "rope_scaling": {"type": "yarn", "factor": 3.0, "beta_fast": 8, "beta_slow": 2}
            | {"mscale": 2.0, "mscale_all_dim": 0.5, "truncate": False},
            "max_position_embeddings": 200,
        },
        ["rope_parameters", "layer_types"],
    ),
    "gemma's pattern": (
        GEMMA | {"model_type": "gemma3_text"},
        {"sliding_window_pattern": 3, "rope_local_base_freq": 70.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        ["rope_parameters", "layer_types", "tie_word_embeddings"],
    ),
    "gemma that also sees": (
        {"model_type": "gemma3", "text_config": GEMMA, "mm_tokens_per_image": 4}
        | {"vision_config": VISION | {"patch_size": 14, "num_hidden_layers": 1}},
        {},
        [],
    ),
    "mistral without a window": (
        SIZES | {"model_type": "mistral"},
        {"sliding_window": None, "rope_scaling": {"type": "dynamic", "factor": 2.0}},
        ["rope_parameters"],
    ),
}
STORY = "A prompt that is longer than every window, and than a chunk of any device. "
REQUESTS = [{"prompt": "Hi", "tokens": 14}, {"prompt": STORY * 2, "tokens": 4}]
CONTEXT = "context=200"


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    recipes = {name: (config, {}, []) for name, config in CONFIGS.items()} | SPELLINGS
    requests = [
        {"folder": str(root / name), "make": {"config": config, "dtype": "bfloat16"}}
        | {"edits": {"config.json": edits}, "dropped": dropped, "prompts": REQUESTS}
        for name, (config, edits, dropped) in recipes.items()
    ]
    answers = zip(recipes, llama_support.ask_transformers(requests), strict=True)
    return {name: (root / name, given) for name, given in answers}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


def edited(folder, copy, **changes):
    config = shutil.copytree(folder, copy) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return copy


@pytest.mark.parametrize(
    ("name", "target"),
    [*((name, "cpu") for name in [*CONFIGS, *SPELLINGS]), *((name, "sm_80") for name in CONFIGS)],
)
def test_logits_and_text_are_those_of_transformers(checkpoints, project, name, target):
    folder, answers = checkpoints[name]
    llama = llama_support.build(project, target, f"checkpoint={folder}", CONTEXT)
    for request, expected in zip(REQUESTS, answers, strict=True):
        llama_support.assert_same_answer(llama, request, expected, tolerance=1e-3)


@pytest.mark.parametrize(
    ("name", "changes", "setting"),
    [
        ("gemma3_text", {"layer_types": ["sliding_attention"] * 3}, "layer_types"),
        ("gemma3_text", {"sliding_window": 10}, "sliding_window"),
    ],
)
def test_the_executable_refuses_other_settings(
    checkpoints, project, tmp_path, name, changes, setting
):
    llama = llama_support.build(project, "cpu", f"checkpoint={checkpoints[name][0]}", CONTEXT)
    other = edited(checkpoints[name][0], tmp_path / "other", **changes)
    done = llama.try_run("--prompt", "Hi", "--checkpoint", other)
    assert f"{setting} is not what this executable was built for" in refusal(done)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("qwen3", {"model_type": "qwen3_moe"}, "model_type = 'qwen3_moe'"),
        ("qwen2", {"layer_types": ["full_attention", "linear_attention"]}, "'linear_attention'"),
        ("qwen2", {"layer_types": ["full_attention"]}, "layer_types in config.json must be a list"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3_text", {"hidden_activation": "relu"}, "hidden_activation = 'relu'"),
        ("mistral", {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ("mistral", {"sliding_window": -1}, "sliding_window in config.json must be a positive"),
        ("mistral without a window", {"max_position_embeddings": 100}, "context=100 or less"),
        ("phi3", {"rope_scaling": {"type": "su", **FACTORS}}, "short_factor in config.json"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(
    checkpoints, project, tmp_path, name, changes, cause
):
    folder = edited(checkpoints[name][0], tmp_path / "edited", **changes)
    done = project.try_scons(llama_support.MODEL, f"checkpoint={folder}", CONTEXT, "until=export")
    assert cause in refusal(done)


GOING_ON = """
import llama, numpy as np
ids = np.arange(2, 42, dtype=np.int32)
whole = llama.prefill(ids)[1]
llama.prefill(ids[::-1].copy())
llama.prefill(ids[:13])
llama.seek(np.int32([13, 40]))
np.testing.assert_allclose(llama.prefill(ids[13:])[1], whole, atol=1e-4)
llama.seek(np.int32([190, 230]))
try:
    llama.prefill(ids)
except llama.Error as error:
    print(error)
np.testing.assert_array_equal(llama.prefill(ids)[1], whole)
"""


def test_a_module_goes_on_where_it_is_told_to_and_else_starts_anew(checkpoints, project, target):
    folder = checkpoints["mistral"][0]
    llama = llama_support.build(project, target, f"checkpoint={folder}", CONTEXT, "module")
    environment = os.environ | {"LD_LIBRARY_PATH": str(llama.path.with_name("emulator"))}
    options = {"cwd": llama.path.parent, "env": environment, "capture_output": True, "text": True}
    assert (
        "outside" in succeeded(subprocess.run([sys.executable, "-c", GOING_ON], **options)).stdout
    )


def test_check_passes_with_quantised_weights(checkpoints, project):
    folder = checkpoints["gemma3_text"][0]
    done = project.scons(llama_support.MODEL, f"checkpoint={folder}", "quantize=q4_0", "check")
    assert done.stdout.count("agrees") == 2
    llama = Executable(project.root / "build/llama/cpu/llama")
    assert "not quantised as" in refusal(llama.try_run("--prompt", "Hi", "--checkpoint", folder))
