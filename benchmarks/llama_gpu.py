"""Checks built llama executables against PyTorch on this machine's GPU, and times both.

    python benchmarks/llama_gpu.py CONFIG.json EXECUTABLE...

It needs PyTorch and NumPy, but no network and no toolchain: the weights are random, in bf16.
CONFIG.json is that of the checkpoint that the executables were built for, without RoPE scaling.
"""

import json
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

LETTERS = "abcdefghijklmnopqrstuvwxyz"
PROMPT_LENGTHS = (1, 37, 300)
ANSWER = 32  # tokens, as in `llama --benchmark`
BENCHMARK_PROMPT = 80
TOLERANCE = 0.02


def random_weights(config: dict[str, Any]) -> dict[str, Any]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        **{f"self_attn.{name}_proj": (hidden, hidden) for name in "qo"},
        **{f"self_attn.{name}_proj": (keys, hidden) for name in "kv"},
        **{f"mlp.{name}_proj": (inner, hidden) for name in ("gate", "up")},
        "mlp.down_proj": (hidden, inner),
    }
    shapes = {"model.embed_tokens": (config["vocab_size"], hidden), "model.norm": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = (config["vocab_size"], hidden)
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    torch.manual_seed(0)
    return {
        name: (torch.randn(shape) * shape[-1] ** -0.5 + (len(shape) == 1)).bfloat16()
        for name, shape in shapes.items()
    }


def spell(token: int) -> str:
    return LETTERS[token] if token < len(LETTERS) else f"<{token}>"


def save_checkpoint(folder: Path, config: dict[str, Any], weights: dict[str, Any]) -> None:
    header, end = {}, 0
    for name, weight in weights.items():
        place = [end, end := end + 2 * weight.numel()]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": weight.shape, "data_offsets": place}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for weight in weights.values():
            file.write(weight.view(torch.int16).numpy().tobytes())
    vocabulary = {spell(token): token for token in range(config["vocab_size"])}
    tokenizer = {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"decoder": {"type": "Fuse"}}))
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": None}))


class Peer:
    """The same model in eager PyTorch, with a KV cache."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Any], dtype: Any) -> None:
        self.config = config
        self.weights = {name: weight.to("cuda", dtype) for name, weight in weights.items()}
        self.size = config["hidden_size"] // config["num_attention_heads"]
        pairs = torch.arange(0, self.size, 2, device="cuda")
        self.frequencies = config["rope_theta"] ** (-pairs / self.size)
        self.cache: dict[int, tuple[Any, Any]] = {}

    def step(self, ids: list[int], position: int) -> Any:
        embedding = self.weights["model.embed_tokens"]
        x = embedding[torch.tensor(ids, device="cuda")]
        angles = torch.arange(position, position + len(ids), device="cuda")[:, None]
        angles = (angles * self.frequencies).repeat(1, 2)
        turn = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        for number in range(self.config["num_hidden_layers"]):
            x = self._layer(x, number, position, *turn)
        head = self.weights.get("lm_head", embedding)
        return functional.linear(self._norm(x[-1], "model.norm"), head)

    def _layer(self, x: Any, number: int, position: int, cos: Any, sin: Any) -> Any:
        prefix = f"model.layers.{number}"

        def project(x: Any, name: str) -> Any:
            return functional.linear(x, self.weights[f"{prefix}.{name}_proj"])

        normed = self._norm(x, f"{prefix}.input_layernorm")
        q, k, v = (
            project(normed, f"self_attn.{name}").view(1, len(x), -1, self.size).transpose(1, 2)
            for name in "qkv"
        )
        half = self.size // 2
        q, k = (t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin for t in (q, k))
        if position:
            k, v = (
                torch.cat([old[:, :, :position], new], 2)
                for old, new in zip(self.cache[number], (k, v), strict=True)
            )
        self.cache[number] = k, v
        mixed = functional.scaled_dot_product_attention(
            q, k, v, is_causal=not position, enable_gqa=True
        )
        x = x + project(mixed.transpose(1, 2).reshape(len(x), -1), "self_attn.o")
        normed = self._norm(x, f"{prefix}.post_attention_layernorm")
        gated = functional.silu(project(normed, "mlp.gate")) * project(normed, "mlp.up")
        return x + project(gated, "mlp.down")

    def _norm(self, x: Any, name: str) -> Any:
        return functional.rms_norm(x, x.shape[-1:], self.weights[name], self.config["rms_norm_eps"])

    def answer(self, logits: Any, position: int) -> list[int]:
        tokens = []
        for step in range(ANSWER):
            tokens.append(int(logits.argmax()))
            logits = self.step(tokens[-1:], position + step)
        return tokens


def run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def agrees(executable: str, folder: Path, peer: Peer, length: int) -> bool:
    ids = np.random.default_rng(length).integers(len(LETTERS), size=length).tolist()
    expected = peer.step(ids, 0)
    text = run(
        *(executable, "--checkpoint", folder, "--raw", "--prompt", "".join(map(spell, ids))),
        *("--tokens", str(ANSWER), "--logits", folder / "logits.npy"),
    )
    error = np.abs(np.load(folder / "logits.npy") - expected.cpu().numpy()).max()
    same = text.strip() == "".join(map(spell, peer.answer(expected, length)))
    print(f"{executable}: {length} tokens: logits within {error:.1e}, same text: {same}")
    return bool(same and error <= TOLERANCE)


def median_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(6):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main(config_file: str, *executables: str) -> int:
    config = json.loads(Path(config_file).read_bytes())
    weights = random_weights(config)
    exact, fast = (Peer(config, weights, dtype) for dtype in (torch.float32, torch.bfloat16))
    prompt = list(range(BENCHMARK_PROMPT))
    first = fast.step(prompt, 0)
    theirs = {
        "prefill": BENCHMARK_PROMPT / median_seconds(lambda: fast.step(prompt, 0)),
        "decode": ANSWER / median_seconds(lambda: fast.answer(first, BENCHMARK_PROMPT)),
    }
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__} eager in bf16")
    results = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_checkpoint(folder, config, weights)
        for executable in executables:
            results += [agrees(executable, folder, exact, length) for length in PROMPT_LENGTHS]
            for line in run(executable, "--checkpoint", folder, "--benchmark", "5").splitlines():
                phase, rate, _ = line.split()
                ratio = float(rate) / theirs[phase]
                print(f"{executable}: {line}, {ratio:.2f} times PyTorch's {theirs[phase]:.0f}")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
