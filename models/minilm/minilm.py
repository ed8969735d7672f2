"""Sentences' embeddings, from what the checkpoint's tokenizer gives."""

from types import SimpleNamespace
from typing import Any

import torch
import transformers


class Embedder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(checkpoint, dtype=torch.float32)
        #: MPNet and DistilBERT have none, though their tokenizer may give them.
        self.token_types = getattr(self.encoder.config, "type_vocab_size", 0)

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any = None) -> Any:
        types = {"token_type_ids": token_type_ids} if self.token_types else {}
        tokens = self.encoder(input_ids, attention_mask=attention_mask, **types).last_hidden_state
        total = (tokens * attention_mask.unsqueeze(-1)).sum(1)
        embedding = torch.nn.functional.normalize(total)  # the mean has the same direction
        return {"last_hidden_state": tokens, "sentence_embedding": embedding}


def model(checkpoint: str, batch: int = 0) -> Any:
    if batch < 0:
        raise ValueError("batch= cannot be negative. Give a size, or 0 for any.")
    embedder = Embedder(checkpoint)
    config, rows = embedder.encoder.config, batch or 2
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (rows, 24)),
        "attention_mask": torch.tensor([[1] * 20 + [0] * 4] * rows),
        "token_type_ids": torch.randint(max(embedder.token_types, 1), (rows, 24)),
    }
    axes = {} if batch else {0: torch.export.Dim("batch", min=1)}
    axes[1] = torch.export.Dim("length", min=1, max=config.max_position_embeddings)
    calling = SimpleNamespace(defaults={"attention_mask": 1, "token_type_ids": 0}, batched=True)
    return embedder, inputs, dict.fromkeys(inputs, axes), calling
