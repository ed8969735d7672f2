"""Conversations with a tiny Phi-3 on the emulator, whose RoPE changes beyond 100 tokens."""

import numpy as np
import pytest

import llama_support
from models.chat_templates import each_message
from support import Project

CONTEXT, SWITCH, TOKENS = 300, 100, 6
CONFIG = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
CONFIG |= {"num_hidden_layers": 2, "max_position_embeddings": 400}
CONFIG["original_max_position_embeddings"] = SWITCH
CONFIG["rope_parameters"] = {"rope_type": "longrope", "rope_theta": 10000.0} | {
    "short_factor": [1.0] * 16,
    "long_factor": [1.0 + n for n in range(16)],
}
SYSTEM = "Be brief"
#: The tokens in the sequence once each turn's prompt is in, and how many of them are prefilled.
#: The cache ends at 304, and a chunk has 128. The last token of an answer was never decoded.
CONVERSATIONS = {
    "a switch in an answer, and a chunk at the end": {60: 60, 97: 32, 242: 140, 297: 50},
    "a switch at a turn, and a short piece at the end": {40: 40, 271: 271, 299: 23},
}


def lines_for(lengths):
    letters = np.random.default_rng(0).choice(list("abcdefghij"), CONTEXT)
    taken = len(f"[system]{SYSTEM}.")
    for length in lengths:
        yield "".join(letters[: length - taken - len("[user].[assistant]")])
        taken = length + TOKENS + len(".")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("checkpoint"))
    common = {"folder": folder, "system": SYSTEM, "tokens": TOKENS, "context": CONTEXT}
    requests = [("make_phi3", {"folder": folder, "template": each_message(), "config": CONFIG})]
    for lengths in CONVERSATIONS.values():
        requests += [("converse", common | {"lines": [*lines_for(lengths)], "use_cache": False})]
    expected = dict(zip(CONVERSATIONS, llama_support.ask_about_chats(requests)[1:], strict=True))
    project = Project(tmp_path_factory.mktemp("llama"))
    variables = f"checkpoint={folder}", f"context={CONTEXT}"
    return llama_support.build(project, "sm_80", *variables), expected


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_conversation_fills_the_context_as_in_transformers(built, name, tmp_path):
    llama, expected = built
    turns, logits = CONVERSATIONS[name], tmp_path / "logits.npy"
    assert [turn["length"] for turn in expected[name]] == list(turns)
    options = "--system", SYSTEM, "--tokens", str(TOKENS), "--logits", logits
    with llama_support.Terminal(llama, *options) as terminal:
        for line, count, turn in zip(lines_for(turns), turns.values(), expected[name], strict=True):
            text, notes = terminal.say("x" * CONTEXT)
            assert text == ""
            assert f"more than the context of {CONTEXT}" in notes
            text, notes = terminal.say(line)
            np.testing.assert_allclose(np.load(logits), turn["logits"], rtol=0, atol=5e-3)
            assert text == turn["text"] + "\n"
            assert f"prefill: {count} tokens" in notes
        assert f"the context of {CONTEXT} tokens is full" in notes
        assert "the conversation would have" in terminal.say("a")[1]
