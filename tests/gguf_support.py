"""Tiny checkpoints, GGUF files made from them, and the weights that those files stand for."""

import json
import math
import shutil

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from support import save_weights

QUANTIZED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
TEMPLATE = "{{ bos_token }}{% for each in messages %}[{{ each.content }}]{% endfor %}"
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
TOKENS = ["<s>", "</s>", *map(chr, [*_PRINTABLE, *range(256, 512 - len(_PRINTABLE))]), "he", "Ġt"]
MERGES = ["h e", "Ġ t"]
_SIZES = {
    "vocab_size": len(TOKENS),
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
_KEYS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "max_position_embeddings": "context_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "rope_theta": "rope.freq_base",
    "rope_local_base_freq": "rope.freq_base_swa",
    "sliding_window": "attention.sliding_window",
    "sliding_window_pattern": "attention.sliding_window_pattern",
    "final_logit_softcapping": "final_logit_softcapping",
}
#: Where a K-quant's block has its f16 scales, and sizes for them that give weights of about 0.1.
_SCALES = {"Q4_K": {0: 3e-4, 2: 2e-3}, "Q5_K": {0: 1.5e-4, 2: 2e-3}, "Q6_K": {208: 6e-5}}
_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "I8": "i1", "I16": "<i2", "I32": "<i4"}


def make_checkpoint(folder, model_type="llama", seed=0, **config):
    """As transformers saves one, in f32, with norms and biases that are not constants."""
    config = {"model_type": model_type, **_SIZES, **config}
    random = np.random.default_rng(seed)
    weights = {}
    for name, shape in _shapes(config).items():
        mean = float("norm" in name and model_type != "gemma3_text")
        deviation = 1.2 / math.sqrt(shape[1]) if len(shape) == 2 else 0.2
        weights[name] = random.normal(mean, deviation, shape).astype(np.float32)
    save_weights(folder / "model.safetensors", weights)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    vocabulary = {token: id for id, token in enumerate(TOKENS)}
    files = {
        "config.json": config,
        "tokenizer.json": {
            "added_tokens": [
                {"id": n, "content": TOKENS[n], "special": True, **flags} for n in (0, 1)
            ],
            "pre_tokenizer": level,
            "decoder": level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": MERGES},
        },
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": "<s>",
            "eos_token": "</s>",
            "chat_template": TEMPLATE,
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def _shapes(config):
    family, hidden, wide = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = config["head_dim"]
    q, kv = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    rows = {"self_attn.qkv_proj": q + 2 * kv, "mlp.gate_up_proj": 2 * wide}
    if family != "phi3":
        rows = {f"self_attn.{x}_proj": n for x, n in zip("qkv", (q, kv, kv), strict=True)}
        rows |= {"mlp.gate_proj": wide, "mlp.up_proj": wide}
    matrices = {name: (n, hidden) for name, n in rows.items()}
    matrices |= {"self_attn.o_proj": (hidden, q), "mlp.down_proj": (hidden, wide)}
    layer = {f"{name}.weight": shape for name, shape in matrices.items()}
    for name, shape in matrices.items():
        has_bias = config.get("mlp_bias" if "mlp" in name else "attention_bias")
        if has_bias or (family == "qwen2" and name.endswith(("q_proj", "k_proj", "v_proj"))):
            layer[f"{name}.bias"] = shape[:1]
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] * (family == "gemma3_text")
    layer |= {f"{name}_layernorm.weight": (hidden,) for name in norms}
    if family in ("qwen3", "gemma3_text"):
        layer |= {f"self_attn.{x}_norm.weight": (head,) for x in "qk"}
    table = (config["vocab_size"], hidden)
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = table
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    return shapes


def read_header(file):
    """And where the data starts."""
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    return header, 8 + length


def load_weights(folder):
    """BF16 comes as f32."""
    header, start = read_header(folder / "model.safetensors")
    data, arrays = (folder / "model.safetensors").read_bytes()[start:], {}
    for name, entry in header.items():
        array = np.frombuffer(data[slice(*entry["data_offsets"])], _DTYPES[entry["dtype"]])
        if entry["dtype"] == "BF16":
            array = (array.astype(np.uint32) << 16).view(np.float32)
        arrays[name] = array.reshape(entry["shape"])
    return arrays


def values_of(arrays, name):
    """A tensor in f32, by the formula of docs/quantization.md if it is quantised."""
    if name in arrays:
        return arrays[name].astype(np.float32)
    parts = {key.rpartition(".")[2]: a for key, a in arrays.items() if key.startswith(f"{name}.")}

    def fields(words):
        bits = words.itemsize
        spread = words.astype(np.int64)[..., None] >> np.arange(8) * bits & 2**bits - 1
        return spread.reshape(len(words), -1)

    if (q := parts.get("quants")) is None:
        q, bits = fields(parts["nibbles"]), 4
        if "high_bits" in parts:
            q, bits = q + 16 * fields(parts["high_bits"]), 4 + parts["high_bits"].itemsize
        q -= 0 if "mins" in parts else 2 ** (bits - 1)

    def factor(key, absent=1):
        array = parts.get(key, np.full((1, 1), absent))
        return array.astype(np.float32).repeat(q.shape[1] // array.shape[1], axis=1)

    scaled = factor("scales") * factor("group_scales") * q.astype(np.float32)
    return scaled - factor("mins", 0) * factor("group_mins")


def write_gguf(folder, file, kinds="F32", *, metadata=None, tensors=None, unpacked=None, **options):
    """Converts a checkpoint as llama.cpp does, and returns its weights as gguf unpacks them.

    `kinds` is the type of every matrix, or a list that the matrices take in turn.
    `metadata` and `tensors` add to the file's, or remove from them with None.
    `unpacked` is a folder to fill with the checkpoint that has those weights.
    """
    config = json.loads((folder / "config.json").read_bytes())
    family = config["model_type"].removesuffix("_text")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config["num_hidden_layers"])
    kinds, random = [kinds] if isinstance(kinds, str) else list(kinds), np.random.default_rng(1)
    stored, weights = {}, {}
    for name, values in load_weights(folder).items():
        kind = "F32"
        if values.ndim == 2:
            kinds.append(kind := kinds.pop(0))
        data = _blocks(values, kind, random)
        weights[name] = gguf.dequantize(data, Kind[kind])
        if family == "gemma3" and "norm" in name:
            data = data + 1
        if family == "llama" and ("q_proj" in name or "k_proj" in name):
            row, half = np.arange(len(data)), config["head_dim"] // 2
            within = row % (2 * half)
            data = data[row - within + within // 2 + within % 2 * half]
        stored[names.get_name(name, (".weight", ".bias"))] = data, kind
    keys = {f"{family}.{key}": config[name] for name, key in _KEYS.items() if name in config}
    keys |= {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": TOKENS,
        "tokenizer.ggml.token_type": [3, 3, *[1] * (len(TOKENS) - 2)],
        "tokenizer.ggml.merges": MERGES,
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.ggml.eos_token_id": 1,
        "tokenizer.chat_template": TEMPLATE,
    }
    write_file(file, family, keys | (metadata or {}), stored | (tensors or {}), **options)
    if unpacked:
        shutil.copytree(folder, unpacked)
        save_weights(unpacked / "model.safetensors", weights)
    return weights


def write_file(file, family, metadata, tensors, **options):
    """`tensors` has the data and the type of each."""
    file.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(file, family, **options)
    for key, value in metadata.items():
        writer.kv_data[0].pop(key, None)
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        if tensor is not None:
            writer.add_tensor(name, tensor[0], raw_dtype=Kind[tensor[1]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _blocks(values, kind, random):
    """The gguf package cannot make K-quants, so those are random."""
    if kind not in _SCALES:
        return gguf.quantize(values, Kind[kind])
    block, size = gguf.GGML_QUANT_SIZES[Kind[kind]]
    blocks = random.integers(0, 256, (values.size // block, size), np.uint8)
    for at, scale in _SCALES[kind].items():
        scales = random.uniform(scale / 2, scale, (len(blocks), 1)).astype(np.float16)
        blocks[:, at : at + 2] = scales.view(np.uint8)
    return blocks.reshape(len(values), -1)
