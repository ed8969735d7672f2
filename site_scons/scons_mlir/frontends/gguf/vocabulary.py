"""A GGUF file's vocabulary, as a tokenizer.json that gives llama.cpp's ids."""

from typing import Any

from gguf import TokenType

from scons_mlir.frontends.gguf.reader import File
from scons_mlir.frontends.gguf.splitting import SPLITTINGS, Splitting

_KEY = "tokenizer.ggml."
_SPACE = "▁"
#: llama.cpp stops at these whatever the file says, as many files name only one of their own.
_ENDINGS = (
    *("</s>", "<eos>", "<EOT>", "<end_of_turn>", "<end_of_utterance>", "<|end|>", "<|im_end|>"),
    *("<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>"),
    *("<|fim_pad|>", "<|repo_name|>", "<|file_sep|>"),
    "<\uff5cend▁of▁sentence\uff5c>",
)
_ENDING_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
#: GGUF's and transformers' words for the tokens that a template may name.
_ROLES = {"bos": "bos", "eos": "eos", "unknown": "unk", "padding": "pad"}
_SENTENCEPIECE_IDS = {"unknown": 0, "bos": 1, "eos": 2}
_PHI_KEEPS_SPACE_AFTER = ("<unk>", "<s>", "<|endoftext|>")
_LONGEST_PIECE = 512  # SentencePiece allows no more


class Vocabulary:
    def __init__(self, file: File) -> None:
        self._file = file
        listed = file.items(f"{_KEY}tokens", str)
        self._tokens = [token or f"[EMPTY_{number}]" for number, token in enumerate(listed)]
        self._ids = {token: number for number, token in enumerate(self._tokens)}
        if len(self._ids) < len(listed):
            twice = next(token for n, token in enumerate(self._tokens) if self._ids[token] != n)
            file.damaged(f"its vocabulary has {twice!r} twice")
        #: None for SentencePiece.
        self._splitting = _splitting(file)
        named = {self._id(role) for role in _ENDING_ROLES} | set(map(self._ids.get, _ENDINGS))
        self._endings = sorted(number for number in named if number is not None)

    def token_ids(self) -> dict[str, Any]:
        """For config.json and generation_config.json."""
        return {
            "bos_token_id": self._id("bos"),
            "eos_token_id": self._endings or None,
            "pad_token_id": self._id("padding"),
        }

    def settings(self) -> dict[str, Any]:
        """tokenizer_config.json"""
        ids = {f"{theirs}_token": self._id(role) for role, theirs in _ROLES.items()}
        named = {key: self._tokens[number] for key, number in ids.items() if number is not None}
        return {"tokenizer_class": "PreTrainedTokenizerFast", **named}

    def tokenizer(self) -> dict[str, Any]:
        """tokenizer.json"""
        parts = self._byte_level(self._splitting) if self._splitting else self._sentencepiece()
        parts["model"] = {"type": "BPE", **parts["model"], "vocab": self._ids}
        framing = self._framing()
        return {"version": "1.0", "added_tokens": self._added(), "post_processor": framing, **parts}

    def _id(self, role: str) -> int | None:
        default = -1 if self._splitting else _SENTENCEPIECE_IDS.get(role, -1)
        given = self._file.get(f"{_KEY}{role}_token_id", int, default)
        return next((n for n in (given, default) if 0 <= n < len(self._tokens)), None)

    def _for_each_token(self, key: str, default: float, *kinds: type) -> list[Any]:
        values = self._file.items(_KEY + key, *kinds, default=[default] * len(self._tokens))
        if len(values) < len(self._tokens):
            self._file.damaged(
                f"{_KEY}{key} has {len(values)} items for {len(self._tokens)} tokens"
            )
        return values[: len(self._tokens)]

    def _added(self) -> list[dict[str, Any]]:
        kinds = self._for_each_token("token_type", TokenType.NORMAL.value, int)
        for token in self._ids.keys() & _ENDINGS:
            kinds[self._ids[token]] = TokenType.CONTROL
        # Files do not record that Phi-3's tokens take the space after them.
        name = self._file.get("general.name", str, "").lower()
        is_phi = "phi-3" in name or "phi3" in name
        return [
            {
                "id": number,
                "content": token,
                "special": kind != TokenType.USER_DEFINED,
                "rstrip": is_phi and token not in _PHI_KEEPS_SPACE_AFTER,
                **dict.fromkeys(["lstrip", "single_word", "normalized"], False),
            }
            for number, (token, kind) in enumerate(zip(self._tokens, kinds, strict=True))
            if kind in (TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.UNKNOWN)
        ]

    def _framing(self) -> dict[str, Any] | None:
        """The tokens around a text."""
        usual = {"bos": not self._splitting or self._splitting.adds_bos, "eos": False}
        ids = {
            r: self._id(r) for r in usual if self._file.get(f"{_KEY}add_{r}_token", bool, usual[r])
        }
        added = {role: self._tokens[number] for role, number in ids.items() if number is not None}
        if not added:
            return None

        def around(text: str) -> list[dict[str, Any]]:
            before, after = (
                [{"SpecialToken": {"id": added[role], "type_id": 0}}] if role in added else []
                for role in usual
            )
            return [*before, {"Sequence": {"id": text, "type_id": 0}}, *after]

        return {
            "type": "TemplateProcessing",
            "single": around("A"),
            "pair": around("A") + around("B"),
            "special_tokens": {
                token: {"id": token, "ids": [self._ids[token]], "tokens": [token]}
                for token in added.values()
            },
        }

    def _byte_level(self, splitting: Splitting) -> dict[str, Any]:
        splits = [
            {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False}
            for each in splitting.patterns
        ]
        flags = dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
        as_bytes = {"type": "ByteLevel", **flags}
        pairs = (each.partition(" ")[::2] for each in self._file.items(f"{_KEY}merges", str))
        ids = self._ids
        merges = [(a, b) for a, b in dict.fromkeys(pairs) if a in ids and b in ids and a + b in ids]
        is_composed = self._file.get(f"{_KEY}normalizer.nfc", bool, False)
        return {
            "normalizer": {"type": "NFC"} if is_composed else None,
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, as_bytes]},
            "decoder": as_bytes,
            "model": {"ignore_merges": splitting.ignores_merges, "merges": merges},
        }

    def _sentencepiece(self) -> dict[str, Any]:
        steps: list[dict[str, Any]] = [_replace(" ", _SPACE)]
        decoders = [_replace(_SPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
        if self._file.get(f"{_KEY}add_space_prefix", bool, True):
            steps.insert(0, {"type": "Prepend", "prepend": _SPACE})
            decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
        unknown = self._id("unknown")
        return {
            "normalizer": {"type": "Sequence", "normalizers": steps},
            "pre_tokenizer": None,
            "decoder": {"type": "Sequence", "decoders": decoders},
            "model": {
                "byte_fallback": True,
                "unk_token": None if unknown is None else self._tokens[unknown],
                "merges": self._merges_by_score(),
            },
        }

    def _merges_by_score(self) -> list[tuple[str, str]]:
        """SentencePiece joins any two neighbours that make a token, the best score first.

        Of equal scores, such as those of runs of spaces, it takes the leftmost. That is the piece
        that has been growing, so the longer left half goes first.
        """
        scores, ids = self._for_each_token("scores", 0.0, float, int), self._ids
        cuts = sorted(
            (-scores[number], -cut, number)
            for token, number in ids.items()
            for cut in range(1, min(len(token), _LONGEST_PIECE))
            if token[:cut] in ids and token[cut:] in ids
        )
        return [(self._tokens[n][:-cut], self._tokens[n][-cut:]) for _, cut, n in cuts]


def _replace(old: str, new: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def _splitting(file: File) -> Splitting | None:
    instead = "Use the checkpoint that it was converted from, with quantize=."
    if (kind := file.get(f"{_KEY}model", str)) == "llama":
        return None
    if kind != "gpt2":
        file.refuse(f"has the tokenizer {kind!r}, and only 'gpt2' and 'llama' are read. {instead}")
    if (name := file.get(f"{_KEY}pre", str, "default")) not in SPLITTINGS:
        file.refuse(f"has the pre-tokenizer {name!r}, which is not supported. {instead}")
    return SPLITTINGS[name]
