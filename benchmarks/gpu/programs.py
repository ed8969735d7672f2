"""What a bundle holds, the most important first.

A goal is the least ratio of our speed to that of a peer. Goals are listed by what is timed.
"""

from typing import Any

#: Of bundle.json.
FORMAT = 3

EAGER, COMPILED, CUBLAS, BANDWIDTH = "PyTorch eager", "torch.compile", "cuBLAS", "bandwidth"
CUDNN, FUSED = "PyTorch eager with cuDNN", "PyTorch's fused attention"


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
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
        "rope_theta": 100000.0,
    }
    lengths = {"prompts": [1, 37, 300, 2048], "timed": [80, 512, 2048], "context": 2080}
    return {"kind": "llama", "config": config, "tolerance": 5e-3, **lengths}


def _rounding(llama: dict[str, Any]) -> dict[str, Any]:
    goals = {f"prefill of {length}": {COMPILED: 1} for length in (512, 2048)}
    return llama | {"variables": ["activations=bf16"], "tolerance": 5e-2, "goals": goals}


def _decoding(llama: dict[str, Any], **more: float) -> dict[str, Any]:
    return llama | {"goals": {"decode after 80": {EAGER: 3, COMPILED: 1, **more}}}


def _matmul(*sizes: int) -> dict[str, Any]:
    return {"kind": "matmul", "stub": "matmul", "function": "matmul", "type": "f16", "sizes": sizes}


def _reduction(*sizes: int) -> dict[str, Any]:
    stub = {"stub": "reductions", "function": "reduction_2d_static"}
    return {"kind": "reduction", **stub, "type": "f32", "sizes": sizes}


def _network(name: str, arguments: list[Any], shape: list[int], peer: str) -> dict[str, Any]:
    made = {"network": name, "arguments": arguments, "shape": shape, "dtype": "f32"}
    return {"kind": "network", **made, "peer": peer, "tolerance": 1e-4}


def _resnet18(width: int, side: int) -> dict[str, Any]:
    return _network("resnet", [[2, 2, 2, 2], False, width], [1, 3, side, side], CUDNN)


def _goal(peer: str, ratio: float) -> dict[str, Any]:
    return {"goals": {"": {peer: ratio}}}


_LLAMA_1B = _llama(16, 2048, 8192, 32, 8, 128256)
_IN_BF16 = {"dtype": "bf16", "variables": ["export_dtype=bf16"], "tolerance": 5e-2}
_ATTENTION = _network("attention", [], [3, 4, 16, 2048, 64], FUSED)

FULL: dict[str, dict[str, Any]] = {
    "matmul": _matmul(4096, 4096, 4096) | _goal(CUBLAS, 0.7),
    "llama-1b": _decoding(_LLAMA_1B, **{BANDWIDTH: 0.7}),
    "llama-1b-bf16": _rounding(_LLAMA_1B),
    "attention": _ATTENTION,
    "attention-bf16": _ATTENTION | _IN_BF16,
    "cases": {"kind": "cases"},
    "llama-135m": _decoding(_llama(30, 576, 1536, 9, 3, 49152)),
    "bert": _network("bert", [12, 768, 12], [8, 512, 768], EAGER) | _IN_BF16,
    "resnet50": _network("resnet", [[3, 4, 6, 3], True, 64], [32, 3, 224, 224], CUDNN) | _IN_BF16,
    "reduction": _reduction(123, 45678) | _goal(EAGER, 1),
    "reduction-large": _reduction(4096, 65536) | _goal(BANDWIDTH, 0.9),  # 1 GiB
    "matmul-odd": _matmul(1001, 999, 1003),
    "resnet18": _resnet18(64, 224) | _goal(CUDNN, 1),
    # PyTorch's convolutions use tf32 unless told not to.
    "resnet18-tf32": _resnet18(64, 224)
    | {"variables": ["tf32=yes"], "tolerance": 1e-2, **_goal(CUDNN, 1)},
    "llama-8b": _rounding(_llama(32, 4096, 14336, 32, 8, 128256)) | {"goals": {}},
}

SMALL: dict[str, dict[str, Any]] = {
    "cases": {"kind": "cases"},
    "reduction": _reduction(12, 4567),
    "matmul": _matmul(70, 72, 80),
    "resnet18": _resnet18(8, 32),
    "attention": _network("attention", [], [3, 1, 2, 70, 32], FUSED),
    "bert": _network("bert", [1, 64, 2], [2, 40, 64], EAGER) | _IN_BF16,
    "llama": _decoding(_llama(2, 64, 96, 4, 2, 300))
    | {"prompts": [1, 37, 200], "timed": [80], "context": 240},
}
