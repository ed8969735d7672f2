"""transformers and tokenizers read the folder that a GGUF file becomes as they do its original."""

import json
import math
import re

import numpy as np
import pytest

from gguf_support import MERGES, TOKENS, make_checkpoint, write_file, write_gguf
from llama_support import ask_transformers
from scons_mlir.frontends.gguf.reader import read
from scons_mlir.frontends.gguf.splitting import SPLITTINGS
from scons_mlir.frontends.gguf.vocabulary import Vocabulary
from support import Project, tool

ORIGINAL = "original_max_position_embeddings"
SHORT, LONG = [1.0, 1.25, 1.5, 1.75, 2.0, 2.25], [1.5, 2.0, 3.0, 4.0, 6.0, 8.0]
PROMPTS = [{"prompt": text, "tokens": 1} for text in ("the cat", "the cat sat there " * 4)]


def vector(values):
    return np.array(values, np.float32), "F32"


def llama3_factors():
    """For a factor of 8 and a trained length of 32, between 1 and 4 turns."""
    turns = 32 * 500.0 ** -np.linspace(0, 1, 8, endpoint=False) / (2 * math.pi)
    kept = np.clip((turns - 1) / 3, 0, 1)
    return 1 / (kept + (1 - kept) / 8)


#: config.json, and what the converter adds to the metadata and the tensors for it.
CASES = {
    "biases": ({"attention_bias": True, "mlp_bias": True, "head_dim": 32}, {}, {}),
    "llama3": (
        {
            "tie_word_embeddings": True,
            "rope_scaling": {"rope_type": "llama3", "factor": 8.0, ORIGINAL: 32}
            | {"low_freq_factor": 1.0, "high_freq_factor": 4.0},
        },
        {},
        {"rope_freqs.weight": vector(llama3_factors())},
    ),
    "qwen2": ({"model_type": "qwen2"}, {}, {}),
    "yarn": (
        {"model_type": "qwen3", "rope_scaling": {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 64}},
        {
            "qwen3.rope.scaling.type": "yarn",
            "qwen3.rope.scaling.factor": 4.0,
            "qwen3.rope.scaling.original_context_length": 64,
        },
        {},
    ),
    "gemma3": (
        {
            "model_type": "gemma3_text",
            "num_hidden_layers": 7,
            "sliding_window": 8,
            "query_pre_attn_scalar": 16,
            "final_logit_softcapping": 3.0,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        },
        {"gemma3.rope.scaling.type": "linear", "gemma3.rope.scaling.factor": 8.0},
        {},
    ),
    "longrope": (
        {
            "model_type": "phi3",
            "partial_rotary_factor": 0.75,
            ORIGINAL: 32,
            "rope_scaling": {"type": "longrope", "short_factor": SHORT, "long_factor": LONG},
        },
        {
            "phi3.rope.dimension_count": 12,
            "phi3.rope.scaling.original_context_length": 32,
            "phi3.rope.scaling.attn_factor": math.sqrt(1 + math.log(8) / math.log(32)),
        },
        {"rope_factors_short.weight": vector(SHORT), "rope_factors_long.weight": vector(LONG)},
    ),
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    root = tmp_path_factory.mktemp("settings")
    for name, (config, metadata, tensors) in CASES.items():
        folder = make_checkpoint(root / name, **config)
        write_gguf(folder, root / f"{name}.gguf", metadata=metadata, tensors=tensors)
    Project(root, f"for n in {[*CASES]}: env.MlirCheckpoint(n, n + '.gguf')").scons("build")
    folders = [each for n in CASES for each in (root / n, *root.glob(f"build/{n}/weights/gguf-*"))]
    given = ask_transformers([{"folder": str(each), "prompts": PROMPTS} for each in folders])
    return dict(zip(CASES, zip(given[::2], given[1::2], strict=True), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_the_same_logits(answers, name):
    for original, converted in zip(*answers[name], strict=True):
        assert converted["length"] == original["length"]
        np.testing.assert_allclose(converted["logits"], original["logits"], rtol=0, atol=1e-4)


def vocabulary_of(file, **keys):
    write_file(file, "llama", {f"tokenizer.ggml.{key}": each for key, each in keys.items()}, {})
    return Vocabulary(read([file]))


def encode(requests):
    """Each request is a vocabulary and a text. Each answer is its tokens, and those decoded."""
    script = (
        "import json, sys, tokenizers\n"
        "for content, text in json.load(sys.stdin):\n"
        "    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(content))\n"
        "    found = tokenizer.encode(text)\n"
        "    pieces = [tokenizer.id_to_token(each) for each in found.ids]\n"
        "    print(json.dumps([pieces, tokenizer.decode(found.ids)]))"
    )
    given = json.dumps([(vocabulary.tokenizer(), text) for vocabulary, text in requests])
    return map(json.loads, tool("torch", "python", "-c", script, input=given.encode()).splitlines())


def by_score(text, scores):
    """SentencePiece's own way: join the best pair of neighbours, the leftmost of equals."""
    pieces = list(text.replace(" ", "▁"))
    while pairs := [n for n in range(len(pieces)) if n and pieces[n - 1] + pieces[n] in scores]:
        best = max(pairs, key=lambda n: scores[pieces[n - 1] + pieces[n]])
        pieces[best - 1 : best + 1] = [pieces[best - 1] + pieces[best]]
    return [
        t for p in pieces for t in ([p] if p in scores else map("<0x{:02X}>".format, p.encode()))
    ]


def test_sentencepiece(tmp_path):
    words = ["▁", "a", "b", "c", "bc", "ab", "▁a", "abc", "▁ab", "ca", "▁abc", "cab"]
    scores = {word: -float(rank) for rank, word in enumerate(words)}
    scores |= {"▁" * length: -1e9 for length in (2, 3, 4)}
    marks, raw = (
        ["<unk>", "<s>", "</s>", "<|end|>", "<think>"],
        [f"<0x{n:02X}>" for n in range(256)],
    )
    keys = {
        "model": "llama",
        "tokens": [*marks, *raw, *scores],
        "scores": [0.0] * 261 + [*scores.values()],
        "token_type": [2, 3, 3, 4, 4, *[6] * 256, *[1] * len(scores)],
    }
    usual = vocabulary_of(tmp_path / "a.gguf", **keys)
    bare = vocabulary_of(tmp_path / "b.gguf", **keys, add_space_prefix=False, add_bos_token=False)
    text = (
        "abc cab" + "".join(np.random.default_rng(0).choice(list("aabbcc   é\n"), 300)) + " " * 11
    )
    first, second, marked = encode([(usual, text), (bare, text), (usual, "a<|end|>b<think>")])
    assert first == [["<s>", *by_score(f" {text}", scores)], text]
    assert second == [by_score(text, scores), text]
    assert marked == [["<s>", "▁a", "<|end|>", "▁", "b", "<think>"], "a b<think>"]
    assert usual.token_ids()["eos_token_id"] == [2, 3]


def test_each_pre_tokenizer_splits_as_its_family_does(tmp_path):
    text = "I'LL heHe 1234"
    expected = {
        "gpt-2": "I|'|LL|ĠheHe|Ġ1234",
        "smollm": "I|'|LL|ĠheHe|Ġ|1|2|3|4",
        "llama-bpe": "<s>|I|'LL|ĠheHe|Ġ|123|4",
        "qwen2": "I|'LL|ĠheHe|Ġ|1|2|3|4",
        "tekken": "<s>|I|'LL|Ġhe|He|Ġ|1|2|3|4",
        "gpt-4o": "I'LL|Ġhe|He|Ġ|123|4",
    }
    # Every part of the text can be merged, so only the splitting keeps tokens apart.
    shown = text.replace(" ", "Ġ")
    parts = sorted({shown[a:b] for b in range(len(shown) + 1) for a in range(b - 1)} - {*TOKENS})
    merges = [*MERGES, *(f"{p[:cut]} {p[cut:]}" for p in parts for cut in range(1, len(p)))]
    keys = {"model": "gpt2", "tokens": [*TOKENS, *parts], "merges": merges, "bos_token_id": 0}
    words = {name: vocabulary_of(tmp_path / name, pre=name, **keys) for name in SPLITTINGS}
    found = dict(zip(words, encode([(each, text) for each in words.values()]), strict=True))
    assert {name: "|".join(found[name][0]) for name in expected} == expected
    assert {re.sub("^<s>", "", decoded) for _, decoded in found.values()} == {text}
