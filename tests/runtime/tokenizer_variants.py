"""The tokenizer.json files under test, each as changes to a real or a trained one."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")
CAPITAL, SMALL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def cased_words(ending: str, digits: str) -> str:
    """The pattern of Mistral's tekken and of Phi-4-mini, which cut where the case changes."""
    start = r"[^\r\n\p{L}\p{N}]?"
    words = f"{start}{CAPITAL}*{SMALL}+{ending}|{start}{CAPITAL}+{SMALL}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"


@dataclass(frozen=True)
class Variant:
    base: str  # "smollm2", "byte-level" or "byte-fallback"
    sections: Json = field(default_factory=dict)
    model: Json = field(default_factory=dict)
    added_tokens: list[Json] = field(default_factory=list)
    merges_as_strings: bool = False
    texts: int = 400
    every_character: bool = False
    long_runs: bool = False
    combinations: bool = False


def split(regex: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": invert}


def byte_level(prefix: bool = False, regex: bool = False) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": prefix,
        "trim_offsets": True,
        "use_regex": regex,
    }


def digits(individual: bool) -> Json:
    return {"type": "Digits", "individual_digits": individual}


def metaspace(scheme: str, split: bool) -> Json:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


def replace(old: str, new: str, kind: str = "String") -> Json:
    return {"type": "Replace", "pattern": {kind: old}, "content": new}


def strip(start: int, stop: int = 0) -> Json:
    return {"type": "Strip", "content": " ", "start": start, "stop": stop}


def template(*pieces: str, **ids: list[int]) -> Json:
    """Each piece is "A", the text, or the name of one of `ids`."""
    single = [{"SpecialToken" if p in ids else "Sequence": {"id": p, "type_id": 0}} for p in pieces]
    specials = {n: {"id": n, "ids": v, "tokens": [n] * len(v)} for n, v in ids.items()}
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single,
        "special_tokens": specials,
    }


def added(content: str, *flags: str) -> Json:
    names = ["special", "lstrip", "rstrip", "single_word", "normalized"]
    return {"id": 0, "content": content} | {name: name in flags for name in names}


def normalizers(*steps: Json) -> Json:
    return {"normalizer": {"type": "Sequence", "normalizers": steps}}


def pre_tokenizers(*steps: Json) -> Json:
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def post_processors(*steps: Json) -> Json:
    return {"post_processor": {"type": "Sequence", "processors": steps}}


def decoders(*steps: Json) -> Json:
    return {"decoder": {"type": "Sequence", "decoders": steps}}


def marked_cuts(*steps: Json) -> Json:
    """Puts a space before each word, so that the ids show a cut even where no merge would."""
    return pre_tokenizers(*steps, byte_level(prefix=True))


EARLY_METASPACE = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
FUSE = {"type": "Fuse"}
BYTE_FALLBACK = {"type": "ByteFallback"}
LLAMA2 = (
    normalizers({"type": "Prepend", "prepend": "▁"}, replace(" ", "▁"))
    | post_processors(template("bos", "A", bos=[1]))
    | decoders(replace("▁", " "), BYTE_FALLBACK, FUSE, strip(1))
)
LLAMA2_METASPACE = LLAMA2 | {"normalizer": None, "pre_tokenizer": metaspace("first", False)}
LLAMA3 = pre_tokenizers(split(LLAMA3_WORDS), byte_level()) | post_processors(
    byte_level(), template("bos", "A", bos=[0])
)
DEEPSEEK_SPLITS = [
    split("[\r\n]"),
    split(r"\s?\p{L}+"),
    split(r"\s?\p{P}+"),
    split(r"\s+$"),
    split("[一-龥ࠀ-一가-퟿]+"),
    digits(True),
]
ADDED_TOKENS = [
    added("<left>", "lstrip", "special"),
    added("<right>", "rstrip"),
    added("<both>", "lstrip", "rstrip", "normalized"),
    added("solo", "single_word"),
    added("norm al", "normalized"),
    added("<norm>", "normalized", "special"),
    added("<tag>"),
    added("<tag>s"),
    added("émigré"),
    added("the", "single_word", "normalized"),
    added("\t"),
]

QWEN = {"normalizer": {"type": "NFC"}} | pre_tokenizers(split(QWEN_WORDS), byte_level())
TEKKEN = pre_tokenizers(split(cased_words("", r"\p{N}")), byte_level())
PHI4_WORDS = cased_words("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}")
GEMMA = {
    "normalizer": replace(" ", "▁"),
    "pre_tokenizer": split("", "MergedWithPrevious") | {"pattern": {"String": " "}},
} | decoders(replace("▁", " "), BYTE_FALLBACK, FUSE)

VARIANTS = {
    "qwen": Variant(
        "byte-level",
        QWEN,
        {"continuing_subword_prefix": "", "end_of_word_suffix": ""},
        added_tokens=[added("<tag>"), added("e\u0301migre\u0301", "normalized")],
        combinations=True,
    ),
    "tekken": Variant("byte-level", TEKKEN, {"ignore_merges": True}),
    "phi4": Variant(
        "byte-level",
        pre_tokenizers(split(PHI4_WORDS, "Removed", invert=True), byte_level()),
        added_tokens=[added("<right>", "rstrip", "special")],
    ),
    "gemma": Variant(
        "byte-fallback", GEMMA, added_tokens=[added(run * n) for run in "\n\t▁" for n in (2, 3)]
    ),
    "smollm2": Variant("smollm2", texts=3000, long_runs=True),
    "llama3": Variant("byte-level", LLAMA3, {"ignore_merges": True}, texts=3000),
    "llama3-merging-always": Variant("byte-level", LLAMA3, merges_as_strings=True),
    "llama3-added-tokens": Variant("byte-level", LLAMA3, added_tokens=ADDED_TOKENS, texts=1000),
    "deepseek": Variant(
        "byte-level", normalizers() | pre_tokenizers(*DEEPSEEK_SPLITS, byte_level())
    ),
    "prefix-space": Variant("byte-level", {"pre_tokenizer": byte_level(prefix=True, regex=True)}),
    "llama2": Variant("byte-fallback", LLAMA2, texts=3000),
    "llama2-metaspace": Variant("byte-fallback", LLAMA2_METASPACE, added_tokens=ADDED_TOKENS),
    "llama2-added-tokens": Variant("byte-fallback", LLAMA2, added_tokens=ADDED_TOKENS, texts=1000),
    "unknown-fused": Variant("byte-fallback", LLAMA2, {"byte_fallback": False}),
    "unknown-apart": Variant("byte-fallback", LLAMA2, {"byte_fallback": False, "fuse_unk": False}),
    "template-on-both-sides": Variant(
        "byte-fallback", LLAMA2 | post_processors(template("b", "A", "e", b=[1, 0], e=[2]))
    ),
    "strip-each-token": Variant(
        "byte-fallback", LLAMA2 | decoders(replace("▁", " "), BYTE_FALLBACK, strip(2))
    ),
    "replace-by-regex": Variant(
        "byte-fallback", LLAMA2 | normalizers(replace(r"\s+|^", "▁", "Regex"), replace(".", ""))
    ),
    "metaspace-before-prepend-scheme": Variant(
        "byte-fallback", {"pre_tokenizer": EARLY_METASPACE, "decoder": EARLY_METASPACE}
    ),
    "contiguous-digits": Variant("byte-level", marked_cuts(digits(False))),
    "empty-matches": Variant("byte-level", marked_cuts(split(r"\d*|$"))),
    "line-anchors": Variant("byte-level", marked_cuts(split(r"^.|.$"))),
    "regex-escapes": Variant("byte-level", marked_cuts(split(r"[\u3040-\u30ff\x21\]]+|\x{20ac}"))),
    "class-of-digits": Variant("byte-level", marked_cuts(digits(True)), every_character=True),
    "classes-of-llama3": Variant(
        "byte-level", marked_cuts(split(LLAMA3_WORDS)), every_character=True
    ),
    "classes-of-scripts": Variant(
        "byte-level",
        marked_cuts(split(r"[\s\p{Han}\p{Katakana}\p{P}\p{M}\p{Lu}]", "Removed", invert=True)),
        every_character=True,
    ),
}
VARIANTS |= {
    f"metaspace-{scheme}-{'split' if cuts else 'whole'}": Variant(
        "byte-fallback", dict.fromkeys(["pre_tokenizer", "decoder"], metaspace(scheme, cuts))
    )
    for scheme in ["always", "first", "never"]
    for cuts in [True, False]
}
VARIANTS |= {
    f"split-{behavior}{'-inverted' if invert else ''}": Variant(
        "byte-level", marked_cuts(split(r"[\s\p{P}]", behavior, invert)), texts=150
    )
    for behavior in ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
    for invert in [False, True]
}
