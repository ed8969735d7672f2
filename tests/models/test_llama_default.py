"""The default checkpoint, against transformers in f32."""

import os
import re
import shutil
import subprocess
from collections import Counter

import pytest

import llama_support
from cuda_support import machine_code, spilling
from support import TARGETS, Project, refusal, stages_run, tool

STORY = (
    "A lighthouse keeper on a northern island kept a diary for forty years. Each morning she wrote "
    "down the wind, the tide and the ships that passed, and each evening she counted the birds on "
    "the rocks below. In 1931 a storm took the roof, in 1954 the lamp was made electric, and in "
    "1968 she rowed to the mainland for the last time with 112 notebooks in a tin trunk. "
    "Sum this up in one sentence."
)
REQUESTS = {
    "short": {"prompt": "What is the capital of France?", "tokens": 20},
    "long": {"prompt": STORY, "tokens": 8},
    "non-ascii": {"prompt": "Übersetze „Grüße aus 東京“ 🙂", "tokens": 8},
    "raw": {"prompt": "1, 2, 3,", "tokens": 4, "raw": True},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("llama"))
    return project, {target: llama_support.build(project, target) for target in TARGETS}


@pytest.fixture(scope="module")
def expected(built):
    folder = str(built[1]["cpu"].path.with_name("checkpoint"))
    request = {"folder": folder, "prompts": list(REQUESTS.values())}
    return dict(zip(REQUESTS, llama_support.ask_transformers([request])[0], strict=True))


@pytest.mark.parametrize(
    ("target", "name"),
    [*(("cpu", name) for name in REQUESTS), ("sm_80", "short"), ("sm_80", "long")],
)
def test_text_and_logits_are_those_of_transformers(built, expected, target, name):
    assert expected["long"]["length"] > 100
    llama_support.assert_same_answer(built[1][target], REQUESTS[name], expected[name])


def test_run_prints_only_the_answer_and_says_that_it_is_emulated(built):
    done = built[0].scons(
        "-s", llama_support.MODEL, "target=sm_80", "emulate=yes", "run", "args=--tokens 4"
    )
    assert done.stdout == "The capital of France\n"
    assert "emulator" in done.stderr


def test_thirty_layers_share_their_kernels_and_copy_no_cache(built):
    program = next((built[0].root / "build/llama/sm_80").glob("*-plan.mlir")).read_text()
    calls = Counter(re.findall(r"call @(\w+)", program))
    assert len(calls) <= 36
    assert calls.total() <= 30 * (9 + 9 + 5) + 15
    copies = [name.split("_")[1] for name in calls.elements() if re.match(r"(copy|fill)_\d", name)]
    assert sorted(copies) == ["576", "9216"]  # the last token's row, and a short chunk's
    assert max(map(int, re.findall(r"%arg0: memref<(\d+)xi8>", program))) < 3_000_000


def test_decoding_is_five_launches_a_layer_that_the_host_need_not_wait_for(built):
    program = next((built[0].root / "build/llama/sm_80").glob("*-addresses.mlir")).read_text()
    decode = program.partition("func.func @entry.decode")[2].partition("\n  }")[0]
    calls = [name for name in re.findall(r"call @(\w+)", decode) if name != "sconsMlirConstant"]
    assert 30 < len(calls) <= 30 * 5 + 3
    assert not any(name.startswith("sconsMlir") for name in calls)
    assert spilling(machine_code(built[1]["sm_80"])) == []


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
def test_the_executable_carries_machine_code_and_ptx(built, chip, tmp_path):
    built[0].scons(llama_support.MODEL, f"target={chip}")
    executable = built[0].root / "build/llama" / chip / "llama"
    assert f"code for {chip}" in tool("cuda", "cuobjdump", "--dump-sass", executable)
    ptx = tool("cuda", "cuobjdump", "--dump-ptx", executable)
    assert f".target {chip}" in ptx
    assert "shfl.sync.bfly" in ptx
    assert re.search(r"ld\.global\.nc\.(v4\.[bu]32|v2\.[bu]64)", ptx)
    assert min(map(int, re.findall(r"\.maxntid (\d+)", ptx))) >= 64


def test_cpu_kernels_are_vectorised_and_threaded(built):
    code = tool("new", "llvm-objdump", "-d", built[1]["cpu"].path)
    matvecs = re.findall(r"<matvec_[\w.]+>:.*?\n\n", code, re.DOTALL)
    assert re.search(r"(fmadd\d+|mul)ps", "".join(matvecs))
    assert "<sconsMlirShare>" in code


def test_the_executable_needs_nothing_of_the_toolchains(built, tmp_path):
    for name in ("llama", "checkpoint"):
        shutil.copy(built[1]["cpu"].path.with_name(name), tmp_path, follow_symlinks=False)
    loaded = subprocess.run(
        [tmp_path / "llama"], env={"LD_TRACE_LOADED_OBJECTS": "1"}, capture_output=True, text=True
    )
    assert "toolchains" not in loaded.stdout + os.path.realpath(tmp_path / "checkpoint")
    assert "libc.so" in loaded.stdout
    done = subprocess.run([tmp_path / "llama"], env={}, capture_output=True, text=True)
    assert done.stdout == "The capital of France is Paris.\n"


def test_sampling_follows_its_seed(built):
    def sample(*options):
        common = ("--prompt", "Name a colour.", "--tokens", "12")
        return built[1]["cpu"].run(*common, *options).stdout

    hot = ("--temperature", "1.5")
    assert sample(*hot, "--seed", "1") == sample(*hot, "--seed", "1") != sample(*hot, "--seed", "2")
    assert sample(*hot, "--top-p", "0.001") == sample()


def test_a_prompt_longer_than_the_context_is_refused(built):
    message = refusal(built[1]["cpu"].try_run("--prompt", "word " * 3000))
    assert "more than the context of 2048" in message


def test_a_second_build_does_nothing(built):
    assert stages_run(built[0].scons(llama_support.MODEL, "target=cpu,sm_80")) == []
