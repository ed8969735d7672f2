"""What a bundle holds. A goal is the least ratio of our speed to that of a peer."""

from typing import Any

#: Of bundle.json.
FORMAT = 2

EAGER, COMPILED, CUBLAS, BANDWIDTH = "PyTorch eager", "torch.compile", "cuBLAS", "bandwidth"


def _llama(
    layers: int, hidden: int, inner: int, heads: int, key_heads: int, vocabulary: int
) -> dict[str, Any]:
    config = {
        "model_type": "llama",
        "hidden_act": "silu",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "vocab_size": vocabulary,
        "tie_word_embeddings": True,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "rope_theta": 100000.0,
    }
    return {"kind": "llama", "config": config, "prompts": [1, 37, 300]}


def _matmul(*sizes: int) -> dict[str, Any]:
    return {"kind": "matmul", "stub": "matmul", "function": "matmul", "type": "f16", "sizes": sizes}


def _reduction(*sizes: int) -> dict[str, Any]:
    stub = {"stub": "reductions", "function": "reduction_2d_static"}
    return {"kind": "reduction", **stub, "type": "f32", "sizes": sizes}


def _resnet(width: int, side: int) -> dict[str, Any]:
    return {"kind": "resnet", "width": width, "image": [1, 3, side, side], "tolerance": 1e-4}


FULL: dict[str, dict[str, Any]] = {
    "cases": {"kind": "cases"},
    "reduction": _reduction(123, 45678) | {"goals": {EAGER: 1}},
    "reduction-large": _reduction(4096, 65536) | {"goals": {BANDWIDTH: 0.9}},  # 1 GiB
    "matmul": _matmul(4096, 4096, 4096) | {"goals": {CUBLAS: 0.5}},
    "matmul-odd": _matmul(1001, 999, 1003),
    "resnet18": _resnet(64, 224) | {"goals": {EAGER: 1}},
    # PyTorch's convolutions use tf32 unless told not to.
    "resnet18-tf32": _resnet(64, 224)
    | {"variables": ["tf32=yes"], "tolerance": 1e-2, "goals": {EAGER: 1}},
    "llama-135m": _llama(30, 576, 1536, 9, 3, 49152) | {"goals": {EAGER: 3, COMPILED: 1}},
    "llama-1b": _llama(16, 2048, 8192, 32, 8, 128256)
    | {"goals": {EAGER: 3, COMPILED: 1, BANDWIDTH: 0.6}},
}

SMALL: dict[str, dict[str, Any]] = {
    "cases": {"kind": "cases"},
    "reduction": _reduction(12, 4567),
    "matmul": _matmul(70, 72, 80),
    "resnet18": _resnet(8, 32),
    "llama": _llama(2, 64, 96, 4, 2, 300) | {"prompts": [1, 37]},
}
