"""The C++ tokenizer against the `tokenizers` library, and what it refuses."""

import json
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from runtime.tokenizer_variants import (
    BYTE_FALLBACK,
    FUSE,
    LLAMA2,
    VARIANTS,
    added,
    byte_level,
    decoders,
    metaspace,
    normalizers,
    post_processors,
    pre_tokenizers,
    replace,
    split,
    strip,
    template,
)
from scons_mlir.toolchain import Toolchains
from support import CASES, Project

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"

TINY_VOCABULARY = ["a", "b", "ab", "Ã", "©", "▁a", "<0xC3>", "<0xA9>"]
TINY_MODEL = {
    "type": "BPE",
    "vocab": {token: index for index, token in enumerate(TINY_VOCABULARY)},
    "merges": [["a", "b"]],
}
TINY = {"model": TINY_MODEL, "decoder": byte_level()}


class Probe:
    """Drives tokenizer_probe.cpp."""

    def __init__(self, executable):
        self.executable = executable

    def answers(self, file, requests):
        result = self._run(file, requests)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    def refusal(self, file, requests=()):
        result = self._run(file, requests)
        assert result.returncode == 1
        return result.stderr

    def encode(self, file, texts, verb="encode"):
        requests = [f"{verb} {text.encode().hex()}" for text in texts]
        return [[int(token) for token in line.split()] for line in self.answers(file, requests)]

    def decode(self, file, sequences):
        """The pieces of each sequence; one that is not whole characters raises an error."""
        requests = [f"decode {' '.join(map(str, ids))}" for ids in sequences]
        lines = self.answers(file, requests)
        return [[bytes.fromhex(piece).decode() for piece in line.split(",")] for line in lines]

    def _run(self, file, requests):
        lines = "".join(f"{request}\n" for request in requests)
        command = [self.executable, file]
        return subprocess.run(command, input=lines, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def toolchains():
    return Toolchains.for_project(ROOT)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    model, main = str(CASES / "returns_argument.mlir"), str(HERE / "tokenizer_probe.cpp")
    sconstruct = f"env.MlirProgram('probe', {model!r}, main=[{main!r}])"
    project = Project(tmp_path_factory.mktemp("probe"), sconstruct)
    project.scons()
    executable = project.root / "build/probe/cpu/probe"
    return Probe(executable)


@pytest.fixture(scope="module")
def references(toolchains, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizers")
    smollm2 = hf_hub_download(SMOLLM2, "tokenizer.json", revision=SMOLLM2_REVISION)
    torch = toolchains["torch"]
    command = [torch.tool("python"), HERE / "tokenizer_reference.py", smollm2, folder]
    subprocess.run(command, env=torch.environment(), check=True)
    return folder


@pytest.fixture
def tiny(tmp_path):
    """Writes a small valid tokenizer.json with some sections replaced."""

    def write(sections):
        path = tmp_path / "tokenizer.json"
        path.write_text(json.dumps(TINY | sections))
        return path

    return write


def cases(references, name, verb):
    return json.loads((references / f"{name}.expected.json").read_text())[verb]


def model(**fields):
    return {"model": TINY_MODEL | fields}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("verb", ["encode", "encode-special"])
def test_ids_equal_the_librarys(probe, references, name, verb):
    expected = cases(references, name, verb)
    actual = probe.encode(references / f"{name}.json", [text for text, _ in expected], verb)
    for (text, ids), actual_ids in zip(expected, actual, strict=True):
        assert actual_ids == ids, ascii(text[:300])


@pytest.mark.parametrize("name", VARIANTS)
def test_streamed_text_equals_the_librarys(probe, references, name):
    expected = cases(references, name, "decode")
    actual = probe.decode(references / f"{name}.json", [ids for ids, _ in expected])
    for (ids, text), pieces in zip(expected, actual, strict=True):
        assert "".join(pieces) == text, ids


@pytest.mark.parametrize(
    ("sections", "tokens", "pieces"),
    [
        ({}, ["a", "Ã", "©", "b"], ["a", "", "é", "b", ""]),
        ({}, ["©", "Ã", "a", "Ã"], ["\ufffd", "", "\ufffda", "", "\ufffd"]),
        (LLAMA2, ["▁a", "▁a", "<0xC3>", "<0xA9>", "b"], ["a", " a", "", "", "éb", ""]),
        (LLAMA2, ["<0xC3>", "<0xA9>", "<0xA9>"], ["", "", "", "\ufffd" * 3]),
    ],
)
def test_text_comes_as_soon_as_it_is_certain(probe, tiny, sections, tokens, pieces):
    ids = [TINY_VOCABULARY.index(token) for token in tokens]
    assert probe.decode(tiny(sections), [ids]) == [pieces]


def test_ids_outside_the_vocabulary_give_nothing(probe, tiny):
    assert probe.decode(tiny({}), [[-1, 0, 2**31 - 1]]) == [["", "a", "", ""]]


def test_a_match_too_deep_for_the_jit_stack_is_still_found(probe, tiny):
    file = tiny(pre_tokenizers(split("(?:a|bb)+", "Removed")))
    assert probe.encode(file, ["abb" * 20_000 + "b"]) == [[1]]


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (model(type="Unigram"), "model type 'Unigram' is not supported"),
        (model(dropout=0.1), "'dropout' is not supported"),
        (model(continuing_subword_prefix="##"), "continuing_subword_prefix '##' is not supported"),
        (model(end_of_word_suffix="</w>"), "end_of_word_suffix '</w>' is not supported"),
        (normalizers(replace("a", "b"), {"type": "NFD"}), "normalizer 'NFD' is not supported"),
        (pre_tokenizers({"type": "Whitespace"}), "pre_tokenizer 'Whitespace' is not supported"),
        (pre_tokenizers(split("a", "Doubled")), "behavior 'Doubled' is not supported"),
        (pre_tokenizers(metaspace("last", True)), "prepend_scheme 'last' is not supported"),
        (post_processors({"type": "BertProcessing"}), "'BertProcessing' is not supported"),
        (post_processors(template("A"), template("A")), "one TemplateProcessing"),
        (post_processors(template("A", "A")), "exactly once"),
        ({"decoder": None}, "decoder 'null' is not supported"),
        (decoders({"type": "WordPiece"}), "decoder 'WordPiece' is not supported"),
        (decoders(FUSE, BYTE_FALLBACK), "after Fuse or ByteLevel, decoder 'ByteFallback'"),
        (decoders(strip(0, stop=1)), "stop '1' is not supported"),
        ({"model": None}, "'model' is missing"),
        (model(vocab=["a"]), "expected an object in 'vocab'"),
        (model(vocab={"a": -1}), "expected a whole number"),
        (model(vocab={"a": 2**40}), "expected a whole number"),
        (model(merges=["ab"]), "the merge 'ab' is not two tokens"),
        (model(merges=[["a"]]), "a merge has 1 parts"),
        (model(merges=[["a", 1]]), "expected a string in 'merges'"),
        (model(merges=["b a"]), "'ba' is not in the vocabulary"),
        ({"added_tokens": [added("x") | {"lstrip": 1}]}, "expected true or false in 'lstrip'"),
        (decoders(strip(1) | {"content": ""}), "expected one character in 'content'"),
        (pre_tokenizers(split("(a")), "cannot compile the regular expression '(a'"),
    ],
)
def test_an_uncovered_or_malformed_file_is_refused_by_name(probe, tiny, sections, message):
    file = tiny(sections)
    refusal = probe.refusal(file)
    assert refusal.startswith(f"{file}: ")
    assert message in refusal


@pytest.mark.parametrize(
    ("regex", "part"),
    [
        (r"\w+", r"\w"),
        (r"[\h]", r"\h"),
        (r"\xe9", r"\x"),
        (r"\é", r"\é"),
        (r"a\p{L", r"\p{L"),
        ("a\\", "\\"),
        (r"\d{1,3}+", "}+"),
        ("[a-z&&b]", "&&"),
        ("[[:alpha:]]", "[:"),
        ("(?m:.)", "(?m"),
        ("(?i:ss)", "(?i:ss)"),
    ],
)
def test_a_regex_that_the_engines_may_read_differently_is_refused(probe, tiny, regex, part):
    assert f"'{part}' is not supported" in probe.refusal(tiny(pre_tokenizers(split(regex))))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (json.dumps(TINY).encode()[:-1], "not valid JSON"),
        (b'{"model": "\xff"}', "not valid JSON"),
        (b"[]", "expected an object"),
        (b"[" * 100_000, "nested"),
    ],
    ids=["empty", "truncated", "not-utf8", "array", "deep"],
)
def test_a_damaged_file_is_refused(probe, tmp_path, content, message):
    file = tmp_path / "tokenizer.json"
    file.write_bytes(content)
    assert message in probe.refusal(file)


def test_a_missing_file_or_a_folder_is_refused(probe, tmp_path):
    assert "absent.json: cannot be opened" in probe.refusal(tmp_path / "absent.json")
    assert "cannot be read" in probe.refusal(tmp_path)


@pytest.mark.parametrize("invalid", ["80", "c3", "c080", "e08080", "eda080", "f4908080", "ff"])
def test_text_that_is_not_utf8_is_refused(probe, tiny, invalid):
    assert "not valid UTF-8 at byte 2" in probe.refusal(tiny({}), [f"encode 6162{invalid}"])


def test_an_unknown_token_outside_the_vocabulary_fails_only_when_needed(probe, tiny):
    file = tiny(model(unk_token="<unk>"))
    assert probe.encode(file, ["ab"]) == [[2]]
    assert "'<unk>' is not in the vocabulary" in probe.refusal(file, [f"encode {b'z'.hex()}"])
