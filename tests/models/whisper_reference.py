"""A tiny random Whisper, and transformers' transcripts. It runs in the `torch` toolchain."""

import string
import wave

import numpy as np
import torch
import transformers

LANGUAGES = ["<|en|>", "<|de|>"]
SPECIAL = [
    *("<|endoftext|>", "<|startoftranscript|>", *LANGUAGES),
    *("<|translate|>", "<|transcribe|>", "<|notimestamps|>"),
]


def save_tiny(folder):
    """Its window is one second."""
    text = [*string.ascii_letters, *(f"Ġ{letter}" for letter in string.ascii_letters)]
    ids = {token: number for number, token in enumerate([*text, *SPECIAL])}
    tokenizer = transformers.WhisperTokenizer(ids, [], extra_special_tokens=SPECIAL[1:])
    tokenizer.save_pretrained(folder)
    transformers.WhisperFeatureExtractor(16, chunk_length=1).save_pretrained(folder)
    tokens = dict.fromkeys(["eos_token_id", "bos_token_id", "pad_token_id"], ids[SPECIAL[0]])
    tokens["decoder_start_token_id"] = ids[SPECIAL[1]]
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 48}
    config = transformers.WhisperConfig(
        vocab_size=len(ids) + 51,
        num_mel_bins=16,
        d_model=32,
        max_source_positions=50,
        max_target_positions=16,
        init_std=0.5,
        tie_word_embeddings=False,
        begin_suppress_tokens=None,
        **{f"{part}_{key}": sizes[key] for part in ("encoder", "decoder") for key in sizes},
        **tokens,
    )
    torch.manual_seed(0)
    net = transformers.WhisperForConditionalGeneration(config)
    net.proj_out.weight.data[len(ids) :] *= 0.6  # or it would say little but timestamps
    net.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={token: ids[token] for token in LANGUAGES},
        task_to_id={task: ids[f"<|{task}|>"] for task in ("translate", "transcribe")},
        no_timestamps_token_id=ids[SPECIAL[-1]],
        max_initial_timestamp_index=10,
        suppress_tokens=[*range(0, 40, 3), *(ids[token] for token in SPECIAL[1:-1])],
        begin_suppress_tokens=[ids[SPECIAL[0]]],
        max_length=16,
        **tokens,
    )
    net.save_pretrained(folder)


def transcript(folder, file, language=None):
    """Of a file with one channel of 16 bits, at 16 kHz."""
    with wave.open(file) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / np.float32(2**15)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    is_long = len(samples) > extractor.n_samples
    whole = {"truncation": False, "padding": "longest"} if is_long else {}
    features = extractor(samples, sampling_rate=16000, return_tensors="pt", **whole).input_features
    net = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    (ids,) = net.generate(features, return_timestamps=is_long, language=language, task="transcribe")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.decode(ids, skip_special_tokens=True).strip()
