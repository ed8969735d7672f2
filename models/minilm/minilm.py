"""A sentence's embedding, from token ids of any length."""

from typing import Any

import torch
import transformers


class Embedder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(checkpoint, dtype=torch.float32)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        tokens = self.encoder(input_ids, attention_mask=attention_mask).last_hidden_state
        total = (tokens * attention_mask.unsqueeze(-1)).sum(1)
        embedding = torch.nn.functional.normalize(total)  # the mean has the same direction
        return {"last_hidden_state": tokens, "sentence_embedding": embedding}


def model(checkpoint: str) -> Any:
    embedder = Embedder(checkpoint)
    config = embedder.encoder.config
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (1, 24)),
        "attention_mask": torch.tensor([[1] * 20 + [0] * 4]),
    }
    length = torch.export.Dim("length", min=1, max=config.max_position_embeddings)
    return embedder, inputs, {name: {1: length} for name in inputs}
