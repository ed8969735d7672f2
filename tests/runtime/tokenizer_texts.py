"""Seeded texts that mix everything a tokenizer treats specially."""

import random
import unicodedata

WORDS = (
    "the of and to in is that it was for on are with they at be this have from one had by word "
    "tokenizer compiler kernel memory tensor lowering schedule pipeline weather banana Mississippi "
    "naïve café Straße İstanbul привет мир γειά σου שלום مرحبا नमस्ते สวัสดี 안녕하세요"
)
FRAGMENTS = [
    ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'LL", "'ſ", "’s", "''", "don't", "I'M"],
    ["def f(x):\n    return x**2\n", "if (a != b) {\r\n\tgo();\r\n}", "a[i]+=1;", "// ===", "\\n"],
    [".", ",", "!?", "...", "—", "«", "»", "_", "$", "€", "。", "、", "·", "！", "/", "\ufffd"],
    ["0", "7", "42", "2024", "1234567", "3.14159", "1,000", "²", "½", "Ⅷ", "٣٤", "１２", "0x1F"],
    ["你好", "世界", "日本語", "こんにちは", "カタカナー", "々", "𠮷"],
    ["😀", "👍🏽", "👩\u200d👩\u200d👧", "🇳🇱", "❤\ufe0f", "e\u0301", "\u0308\u0323", "\u200d"],
    ["\0", "\x01", "\x04", "\x1b[0m", "\x1c", "\x7f", "\x80", "\xad", "\ufeff", "\u200b"],
    ["<s>", "</s>", "<unk>", "<|im_start|>", "<|im_end|>", "<|begin_of_text|>", "<|eot_id|>"],
    ["<|im_", "<s", "<0x41>", "<0xFF>", "▁", "▁▁", "Ġ", "Ċ"],
    ["<left>", "<right>", "<both>", "solo", "norm al", "<norm>", "<tag>", "<tag>s", "émigré"],
]
SPACES = " " * 12 + "\n\n\n\t\r\v\f\x85\xa0\u1680\u180e\u2003\u2028\u202f\u3000"
SURROGATES = range(0xD800, 0xE000)


def varied_texts(count: int, seed: int) -> list[str]:
    rng = random.Random(seed)
    mixed = ["".join(_piece(rng) for _ in range(rng.randint(1, 12))) for _ in range(count)]
    return ["", " ", "\n", *mixed]


def every_character() -> list[str]:
    """Each character of the first two planes, which hold all but ideographs, after a letter."""
    codes = [code for code in range(0x20000) if code not in SURROGATES]
    blocks = [codes[start : start + 256] for start in range(0, len(codes), 256)]
    return ["".join(f"a{chr(code)}" for code in block) for block in blocks]


def combinations() -> list[str]:
    """For NFC: what decomposes, whole and in parts, each mark among others, and random heaps."""
    rng = random.Random(3)
    characters = [chr(code) for code in range(0x30000)]
    whole = [each for each in characters if not unicodedata.is_normalized("NFD", each)]
    marks = list(filter(unicodedata.combining, characters))
    cases = [f"{each} {unicodedata.normalize('NFD', each)}" for each in whole]
    cases += [f"a\u0345{mark}\u0334\u0301" for mark in marks]
    jamo = [chr(code) for code in (*range(0x1110, 0x1114), *range(0x1160, 0x11C4), 0xAC00, 0xAC01)]
    for pools in ([whole[:900], marks[:112], "aeouAS"], [whole, marks], [jamo]):
        cases += ["".join(rng.choice(rng.choice(pools)) for _ in range(5)) for _ in range(3000)]
    return [" ".join(cases[start : start + 64]) for start in range(0, len(cases), 64)]


def long_runs() -> list[str]:
    """Words so long that merging them in quadratic time would take hours."""
    return ["banana" * 100_000, " " * 200_000 + "x", "=" * 100_000]


def _piece(rng: random.Random) -> str:
    kind = rng.random()
    if kind < 0.25:
        prose = " ".join(rng.choices(WORDS.split(), k=rng.randint(1, 4)))
        return rng.choice([prose, f" {prose}", prose.title(), prose.upper()])
    if kind < 0.35:
        return " " * rng.choice([1, 1, 1, 2, 4, 17])
    if kind < 0.45:
        return "".join(rng.choices(SPACES, k=rng.randint(1, 4)))
    if kind < 0.55:
        code = rng.randrange(rng.choice([0x80, 0x800, 0x10000, 0x20000, 0x110000]))
        return "?" if code in SURROGATES else chr(code)
    return rng.choice(rng.choice(FRAGMENTS))
