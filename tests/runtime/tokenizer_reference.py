"""Writes each variant's tokenizer.json, and what the `tokenizers` library makes of some texts.

Run by the `torch` toolchain's Python: tokenizer_reference.py SMOLLM2_TOKENIZER_JSON FOLDER
"""

import json
import random
import sys
from pathlib import Path

from tokenizer_texts import WORDS, combinations, every_character, long_runs, varied_texts
from tokenizer_variants import VARIANTS, Json, Variant
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

CORPUS = varied_texts(1500, seed=0)


def train_byte_level() -> Json:
    tokenizer = Tokenizer(models.BPE())
    # Trained without cuts, its merges cross every boundary that a pre-tokenizer could misplace.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|begin_of_text|>", "<|eot_id|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    file = json.loads(tokenizer.to_str())
    # Llama 3 has tokens that no merge reaches, which is what ignore_merges is for.
    vocab = file["model"]["vocab"]
    for word in filter(str.isascii, WORDS.title().split()):
        vocab.setdefault(word, len(vocab))
    return file


def train_byte_fallback() -> Json:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    specials = ["<unk>", "<s>", "</s>"]
    trainer = trainers.BpeTrainer(
        vocab_size=1200, limit_alphabet=150, special_tokens=specials, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    file = json.loads(tokenizer.to_str()) | {"normalizer": None}
    vocab = file["model"]["vocab"]
    # Without 0xF1, some characters are unknown even to byte fallback.
    for byte in sorted(set(range(256)) - {0xF1}):
        vocab.setdefault(f"<0x{byte:02X}>", len(vocab))
    return file


def tokenizer_file(variant: Variant, base: Json) -> Json:
    model = base["model"] | variant.model
    if variant.merges_as_strings:
        model["merges"] = [" ".join(pair) for pair in model["merges"]]
    added_tokens = base["added_tokens"] + variant.added_tokens
    return base | variant.sections | {"model": model, "added_tokens": added_tokens}


def expectations(variant: Variant, tokenizer: Tokenizer) -> Json:
    def encode(texts: list[str], special: bool) -> list[tuple[str, list[int]]]:
        return [(text, tokenizer.encode(text, add_special_tokens=special).ids) for text in texts]

    texts = varied_texts(variant.texts, seed=1)
    extremes = every_character() if variant.every_character else []
    extremes += long_runs() if variant.long_runs else []
    extremes += combinations() if variant.combinations else []
    with_special = encode(texts, special=True)
    sequences = [ids for _, ids in with_special]
    sequences += damaged(sequences, tokenizer.get_vocab_size())
    return {
        "encode": encode(texts + extremes, special=False),
        "encode-special": with_special,
        "decode": [(ids, tokenizer.decode(ids, skip_special_tokens=True)) for ids in sequences],
    }


def damaged(sequences: list[list[int]], vocabulary: int) -> list[list[int]]:
    """What a model may generate but no text encodes to: broken characters, ids out of range."""
    rng = random.Random(2)
    results = []
    for ids in sequences:
        kept = [token for token in ids if rng.random() < 0.8]
        kept.insert(rng.randint(0, len(kept)), rng.randrange(vocabulary + vocabulary // 10))
        results.append(kept)
    return results


def main(smollm2: Path, folder: Path) -> None:
    bases = {
        "smollm2": json.loads(smollm2.read_bytes()),
        "byte-level": train_byte_level(),
        "byte-fallback": train_byte_fallback(),
    }
    for name, variant in VARIANTS.items():
        path = folder / f"{name}.json"
        file = tokenizer_file(variant, bases[variant.base])
        path.write_text(json.dumps(file, ensure_ascii=False), encoding="utf-8")
        expected = expectations(variant, Tokenizer.from_file(str(path)))
        (folder / f"{name}.expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
