"""How byte-level vocabularies split text into words. A GGUF file only names its way."""

from typing import NamedTuple

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)"


class Splitting(NamedTuple):
    #: Each splits the pieces that the one before it left.
    patterns: tuple[str, ...]
    #: A word that is in the vocabulary is one token, whatever the merges would make of it.
    ignores_merges: bool = False
    #: Unless the file says.
    adds_bos: bool = False


def _by_letters(number: str) -> str:
    return rf"{_SUFFIX}|{_LEAD}\p{{L}}+|{number}|{_SIGNS}[\r\n]*|{_SPACES}"


def _by_case(number: str, suffix: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|{number}|{_SIGNS}[\r\n/]*|{_SPACES}"


_NAMES = {
    "gpt-2 phi-2 mpt olmo trillion granite-docling gigachat a.x-4.0 mellum": Splitting((_GPT2,)),
    "smollm starcoder refact command-r codeshell exaone minerva-7b": Splitting((_DIGIT, _GPT2)),
    "llama-bpe llama3 llama-v3 falcon3 midm-2.0": Splitting((_by_letters(_DIGITS),), True, True),
    "dbrx smaug-bpe": Splitting((_by_letters(_DIGITS),)),
    "qwen2 deepseek-r1-qwen stablelm2 megrez": Splitting((_by_letters(_DIGIT),)),
    "tekken pixtral": Splitting((_by_case(_DIGIT),), True, True),
    "gpt-4o llama4": Splitting((_by_case(_DIGITS, f"{_SUFFIX}?"),)),
    "deepseek-coder": Splitting(
        (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-퟿]+", _DIGIT)
    ),
}
#: By the value of tokenizer.ggml.pre.
SPLITTINGS = {name: each for names, each in _NAMES.items() for name in names.split()}
