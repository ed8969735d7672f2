"""transformers' Whisper as entries that share its weights and its static caches."""

from typing import Any

import torch
import transformers
from vocabulary import Vocabulary


class Spectrogram(torch.nn.Module):  # type: ignore[misc]
    """The feature extractor's work on one window. Its Fourier transform is a matrix product."""

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        if (extractor.sampling_rate, extractor.hop_length, extractor.n_fft) != (16000, 160, 400):
            raise ValueError("this checkpoint cuts sound into other frames than Whisper does")
        self.size, self.hop = extractor.n_fft, extractor.hop_length
        basis = torch.fft.rfft(torch.hann_window(self.size, dtype=torch.float64).diag())
        self.register_buffer("real", basis.real.float())
        self.register_buffer("imaginary", basis.imag.float())
        self.register_buffer("filters", torch.tensor(extractor.mel_filters).float())

    def forward(self, samples: Any) -> Any:
        frames = samples.unfold(0, self.size, self.hop)
        power = (frames @ self.real).square() + (frames @ self.imaginary).square()
        return (power @ self.filters).clamp(min=1e-10).log10().T


class Recognizer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.whisper, config = whisper, whisper.config
        self.cache = transformers.EncoderDecoderCache(
            self._static_cache("own", config.max_target_positions),
            self._static_cache("cross", config.max_source_positions),
        )
        self.cache.is_updated = dict.fromkeys(range(config.decoder_layers), True)

    def _static_cache(self, name: str, length: int) -> Any:
        """Its tensors are buffers, and so become state."""
        config, heads = self.whisper.config, self.whisper.config.decoder_attention_heads
        layers = [transformers.StaticLayer(length) for _ in range(config.decoder_layers)]
        cache = transformers.Cache(layers=layers)
        cache.early_initialization(1, heads, config.d_model // heads, torch.float32, "cpu")
        for number, layer in enumerate(layers):
            for part in ("keys", "values", "cumulative_length"):
                self.register_buffer(f"{name}_{part}_{number}", getattr(layer, part), False)
        return cache

    def encode(self, input_features: Any) -> Any:
        """Keeps each layer's keys and values of the sound, for every later `decode`."""
        hidden = self.whisper.model.encoder(input_features).last_hidden_state
        layers = self.whisper.model.decoder.layers
        for layer, kept in zip(layers, self.cache.cross_attention_cache.layers, strict=True):
            attention = layer.encoder_attn
            for project, heads in ((attention.k_proj, kept.keys), (attention.v_proj, kept.values)):
                heads.copy_(project(hidden).unflatten(2, (attention.num_heads, -1)).transpose(1, 2))
        return hidden

    def decode(self, token: Any, position: Any) -> Any:
        """The logits of the next token. Position 0 starts a new text."""
        for layer in self.cache.self_attention_cache.layers:
            layer.cumulative_length.copy_(position)
        hidden = self.whisper.model.decoder(
            token.view(1, 1),
            encoder_hidden_states=torch.zeros(()),  # it only says that the cache is to be read
            past_key_values=self.cache,
            use_cache=True,
        ).last_hidden_state
        return self.whisper.proj_out(hidden).flatten()


def model(checkpoint: str) -> Any:
    if (kind := transformers.AutoConfig.from_pretrained(checkpoint).model_type) != "whisper":
        raise ValueError(f"this is a checkpoint of {kind}. Try it with model=transformers.")
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(
        checkpoint, dtype=torch.float32
    )
    recognizer, config = Recognizer(whisper), whisper.config
    spectrogram = Spectrogram(transformers.WhisperFeatureExtractor.from_pretrained(checkpoint))
    frames = 2 * config.max_source_positions
    start = torch.tensor(config.decoder_start_token_id)
    return {
        "spectrogram": (
            spectrogram,
            torch.randn((frames - 1) * spectrogram.hop + spectrogram.size),
        ),
        "encode": (recognizer.encode, torch.randn(1, config.num_mel_bins, frames)),
        "decode": (recognizer.decode, start, torch.tensor(0)),
        "vocabulary": (Vocabulary(checkpoint, whisper), ()),
    }
