"""Chat templates, as the build learns them and the runtime joins them, against transformers."""

import importlib
import json
from pathlib import Path

import pytest

import llama_support
from models.chat_templates import COVERED, PARTLY_COVERED, each_message
from scons_mlir import UserError
from support import CASES, ROOT, Executable, Project, refusal

TEMPLATES = COVERED | {name: text for name, (text, _) in PARTLY_COVERED.items()}
HISTORY = [
    "\u2003 Is \ue000user1\ue000 {{ a }} %d \ue001%Y\ue001?\n",
    "<think>\nHm.\n</think>\n\n Yes </think>\n\n really. \n",
    "And </think> this?",
    "\n\nNo.\x1f",
    "a",
    "",
    " 東京\r\n",
]
#: The first of March in a leap year, New Year's Day, and the last minute of a year.
EPOCHS = [1835481600, 2240611200, 1924991999]
CONVERSATIONS = [
    {"system": system, "messages": HISTORY[:length], "epoch": EPOCHS[length % 3]}
    for system in (None, " Be brief.\n", "Be /quick")
    for length in (1, 3, 5, 7)
]


@pytest.fixture(scope="module")
def describe():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "models/llama")
        module = importlib.import_module("llama_chat")
    return lambda text: module.describe_chat(text, {"bos_token": "<s>", "eos_token": "</s>"})


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    model, main = CASES / "returns_argument.mlir", Path(__file__).with_name("chat_probe.cpp")
    sconstruct = f"env.MlirProgram('probe', {str(model)!r}, main=[{str(main)!r}])"
    project = Project(tmp_path_factory.mktemp("probe"), sconstruct)
    project.write("config.json", "{}")
    project.scons()
    executable = Executable(project.root / "build/probe/cpu/probe")

    def run(learnt, case):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SOURCE_DATE_EPOCH", str(case["epoch"]))
            patch.setenv("TZ", "EAST-9")
            given = json.dumps(case | {"learnt": learnt}).encode()
            return executable.try_run(project.root, input=given)

    return run


@pytest.fixture(scope="module")
def expected():
    requests = [("render", {"template": t, "cases": CONVERSATIONS}) for t in TEMPLATES.values()]
    return dict(zip(TEMPLATES, llama_support.ask_about_chats(requests), strict=True))


@pytest.mark.parametrize("name", COVERED)
def test_conversations_are_framed_as_transformers_does(describe, probe, expected, name):
    learnt = describe(COVERED[name])
    assert [probe(learnt, case).stdout for case in CONVERSATIONS] == expected[name]


@pytest.mark.parametrize("name", PARTLY_COVERED)
def test_the_rest_is_right_or_refused_by_name(describe, probe, expected, name):
    text, cause = PARTLY_COVERED[name]
    learnt = describe(text)
    runs = [probe(learnt, case) for case in CONVERSATIONS]
    assert runs[0].returncode == 0
    assert any(cause in refusal(done) for done in runs if done.returncode)
    for done, theirs in zip(runs, expected[name], strict=True):
        assert done.returncode or done.stdout == theirs


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (each_message("m.content | upper"), "drops or rewrites the prompt"),
        (each_message("m.content[:200]"), "by what it says"),
        (each_message(before="{{ 'Rest.' if strftime_now('%a') == 'Sun' }}"), "today's date"),
        (each_message(before="{{ strftime_now('%Y') | int - 30 }}"), "today's date"),
        ("{% for %}", "cannot be rendered"),
    ],
)
def test_a_template_that_cannot_take_one_prompt_fails_the_build(describe, text, cause):
    with pytest.raises(UserError, match=cause):
        describe(text)


def test_a_bad_source_date_epoch_is_refused(describe, probe):
    done = probe(describe(COVERED["dated"]), CONVERSATIONS[0] | {"epoch": "2024-01-01"})
    assert "SOURCE_DATE_EPOCH is '2024-01-01'" in refusal(done)
