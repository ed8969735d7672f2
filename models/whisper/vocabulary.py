"""What a caller needs to choose tokens and spell them. It travels with the weights."""

from typing import Any

import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode


class Vocabulary(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, checkpoint: str, whisper: Any) -> None:
        super().__init__()
        rules, config = whisper.generation_config, whisper.config
        if getattr(rules, "no_timestamps_token_id", None) is None:
            raise ValueError(
                "the checkpoint's generation_config.json does not name Whisper's special tokens. "
                "Copy that file from the openai/whisper checkpoint that this one was tuned from."
            )
        spellings = _spellings(checkpoint, config.vocab_size)
        is_multilingual = getattr(rules, "is_multilingual", False)
        initial = getattr(rules, "max_initial_timestamp_index", None)
        # rules.h reads them in this order.
        self.tables = {
            "bytes": torch.tensor(list(b"".join(spellings)), dtype=torch.uint8),
            "starts": torch.tensor([0, *map(len, spellings)]).cumsum(0),
            "suppressed": _integers(rules.suppress_tokens or []),
            "suppressed_first": _integers(rules.begin_suppress_tokens or []),
            "languages": _integers(sorted(rules.lang_to_id.values()) if is_multilingual else []),
            "transcribe": _integers(rules.task_to_id["transcribe"] if is_multilingual else -1),
            "start": _integers(rules.decoder_start_token_id),
            "end": _integers(rules.eos_token_id).min(),
            "no_timestamps": _integers(rules.no_timestamps_token_id),
            "latest_first_timestamp": _integers(config.vocab_size if initial is None else initial),
            "positions": _integers(config.max_target_positions),
        }
        for name, table in self.tables.items():
            self.register_buffer(name, table)

    def forward(self) -> Any:
        return {name: getattr(self, name) for name in self.tables}


def _integers(numbers: Any) -> Any:
    return torch.tensor(numbers, dtype=torch.int64)


def _spellings(checkpoint: str, count: int) -> list[bytes]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    byte_of = {letter: bytes([byte]) for byte, letter in bytes_to_unicode().items()}
    return [
        b"".join(byte_of.get(letter, letter.encode()) for letter in token or "")
        for token in tokenizer.convert_ids_to_tokens(list(range(count)))
    ]
