"""The default checkpoint, against transformers in f32."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

import llama_support
from cuda_support import machine_code, spilling
from support import TARGETS, Project, refusal, stages_run, succeeded, tool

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


def test_run_asks_its_sample_question_unless_it_is_given_another(built):
    def run(*arguments, **options):
        command = [sys.executable, "-m", "SCons", "-s", llama_support.MODEL, "run", *arguments]
        done = subprocess.run(command, cwd=built[0].root, capture_output=True, text=True, **options)
        return succeeded(done).stdout

    other = "What is the capital of Italy?"
    built[0].write("question.txt", other)
    keyboard, terminal = os.openpty()
    assert "Paris" in run("runner=env", stdin=terminal, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    script = ["sh", "-c", f"{sys.executable} -m SCons -s {llama_support.MODEL} run; exit $?"]
    in_shell = {"cwd": built[0].root, "input": "", "capture_output": True, "text": True}
    assert "Paris" in succeeded(subprocess.run(script, **in_shell)).stdout
    script[-1] = f"true | {script[-1]}"
    assert "standard input is empty" in refusal(subprocess.run(script, **in_shell))
    assert "Rome" in run(input=other)
    silent, left_open = os.pipe()
    assert "Paris" in run(stdin=silent, timeout=120)
    os.close(silent)
    os.close(left_open)
    with subprocess.Popen(["sh", "-c", f"sleep 3; echo {other!r}"], stdout=subprocess.PIPE) as slow:
        assert "Rome" in run(stdin=slow.stdout)
    assert "Rome" in run("args=--prompt-file question.txt", stdin=subprocess.DEVNULL)


def test_a_conversation_is_that_of_transformers_and_prefills_only_what_is_new(built):
    llama, system = built[1]["cpu"], "You are a terse geographer."
    lines = ["What is the capital of France?", "And of Italy?", "Which river flows through it?"]
    given = {"folder": str(llama.path.with_name("checkpoint")), "system": system, "lines": lines}
    (turns,) = llama_support.ask_about_chats([("converse", given | {"tokens": 16})])
    cached = 0
    with llama_support.Terminal(llama, "--system", system, "--tokens", "16") as terminal:
        for line, turn in zip(lines, turns, strict=True):
            text, notes = terminal.say(line)
            assert text == turn["text"] + "\n"
            assert f"prefill: {turn['length'] - cached} tokens" in notes
            cached = turn["length"] + turn["new"] - 1


def test_a_conversation_outlives_ctrl_c_and_bad_lines(built):
    with llama_support.Terminal(built[1]["cpu"], "--tokens", "400") as terminal:
        terminal.type("Count from 1 to 500, with commas.\n")
        terminal.wait_for_text()
        terminal.type("\x03")
        assert int(re.search(r"decode: (\d+)", terminal.listen()[1])[1]) < 20
        assert "not UTF-8" in terminal.say("caf\udce9")[1]
        assert "cuts a line off" in terminal.say("long " * 1000)[1]
        text, notes = terminal.say("What is the capital of France?")
        assert "Paris" in text
        assert int(re.search(r"prefill: (\d+)", notes)[1]) < 20


def test_a_pipe_or_a_file_is_one_prompt_however_it_was_saved(built, tmp_path):
    def logits(*options, **streams):
        built[1]["cpu"].run(*options, "--tokens", "1", "--logits", tmp_path / "l.npy", **streams)
        return (tmp_path / "l.npy").read_bytes()

    saved = "\ufeffName three fruits.\r\nBe brief.\r\n".encode()
    (tmp_path / "prompt.txt").write_bytes(saved)
    given = logits("--prompt", "Name three fruits.\nBe brief.")
    assert logits(input=saved) == logits("--prompt-file", tmp_path / "prompt.txt") == given
    assert logits("--raw", input=b"a\r\n") == logits("--raw", "--prompt", "a\r\n") != given


@pytest.mark.parametrize(
    ("options", "piped", "cause"),
    [
        ([], b"", "standard input is empty"),
        ([], b" \r\n", "standard input is empty"),
        ([], "Hi".encode("utf-16-le"), "standard input is not UTF-8 text at byte 1"),
        (["--prompt-file", "absent.txt"], b"Hi", "cannot read absent.txt: No such file"),
        (["--prompt-file", "."], b"Hi", "Is a directory"),
        (["--prompt", "a", "--prompt-file", "b"], b"", "--prompt or --prompt-file but not both"),
        (["--system", "a", "--raw"], b"Hi", "--system or --raw but not both"),
        (["--checkpoint", "model.gguf"], b"Hi", "to the build, as checkpoint=model.gguf"),
    ],
)
def test_a_prompt_that_cannot_be_had_is_refused(built, options, piped, cause):
    assert cause in refusal(built[1]["cpu"].try_run(*options, input=piped))


def test_thirty_layers_share_their_kernels_and_copy_no_cache(built):
    program = next((built[0].root / "build/llama/sm_80").glob("*-plan.mlir")).read_text()
    calls = Counter(re.findall(r"call @(\w+)", program))
    assert len(calls) <= 36
    assert calls.total() <= 30 * (9 + 9 + 5) + 15
    copies = [name.split("_")[1] for name in calls.elements() if re.match(r"(copy|fill)_\d", name)]
    assert sorted(copies) == ["2", "576", "9216"]  # of seek, the last token, and a short chunk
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
    question = REQUESTS["short"]["prompt"]
    done = subprocess.run(
        [tmp_path / "llama"], input=question, env={}, capture_output=True, text=True
    )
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
