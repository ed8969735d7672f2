"""llama beside the same model in PyTorch, with a KV cache of fixed size so that it compiles."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from checkpoints import LETTERS, llama_shapes, spell, write_llama
from programs import COMPILED, EAGER
from torch.nn import functional
from trial import Timing, Trial, Wrong

Step = Callable[[Any, Any], Any]
ANSWER = 32  # tokens, as in `llama --benchmark`


class Llama(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any], weights: dict[str, Any], context: int) -> None:
        super().__init__()
        self.layers, self.epsilon = config["num_hidden_layers"], config["rms_norm_eps"]
        self.size = config["hidden_size"] // config["num_attention_heads"]
        self.group = config["num_attention_heads"] // config["num_key_value_heads"]
        like = weights["model.norm.weight"]
        places = torch.arange(context, device=like.device)
        pairs = torch.arange(0, self.size, 2, device=like.device)
        angles = (places[:, None] * config["rope_theta"] ** (-pairs / self.size)).repeat(1, 2)
        buffers = {name.replace(".", "_"): weight for name, weight in weights.items()}
        buffers |= {"places": places, "cos": angles.cos().to(like), "sin": angles.sin().to(like)}
        cache = (1, config["num_key_value_heads"], context, self.size)
        buffers |= {f"{x}{n}": like.new_zeros(cache) for x in "kv" for n in range(self.layers)}
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, ids: Any, positions: Any, every: bool = False) -> Any:
        """The logits after the last of the ids, or after every one. Several ids start at 0."""
        x = self._weight("embed_tokens")[ids]
        turn = self.cos[positions], self.sin[positions]
        mask = torch.where(self.places <= positions[:1, None], 0.0, -torch.inf).to(x.dtype)
        for number in range(self.layers):
            x = x + self._attend(number, x, positions, turn, mask)
            normed = self._norm(x, f"layers_{number}_post_attention_layernorm")
            gate, up = (self._project(normed, number, f"mlp_{name}") for name in ("gate", "up"))
            x = x + self._project(functional.silu(gate) * up, number, "mlp_down")
        normed = self._norm(x if every else x[-1], "norm")
        return functional.linear(normed, self._weight("embed_tokens"))

    def _attend(self, number: int, x: Any, positions: Any, turn: Any, mask: Any) -> Any:
        normed = self._norm(x, f"layers_{number}_input_layernorm")
        q, k, v = (
            self._project(normed, number, f"self_attn_{name}")
            .view(1, len(x), -1, self.size)
            .transpose(1, 2)
            for name in "qkv"
        )
        half, (cos, sin) = self.size // 2, turn
        q, k = (t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin for t in (q, k))
        keys = getattr(self, f"k{number}").index_copy_(2, positions, k)
        values = getattr(self, f"v{number}").index_copy_(2, positions, v)
        if len(x) > 1:
            k, v = (t.repeat_interleave(self.group, 1) for t in (k, v))
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:  # a group's heads pass as rows: with `enable_gqa`, a mask rules out fused kernels
            grouped = q.reshape(1, -1, self.group, self.size)
            mixed = functional.scaled_dot_product_attention(grouped, keys, values, mask)
        mixed = mixed.reshape(q.shape).transpose(1, 2).reshape(len(x), -1)
        return self._project(mixed, number, "self_attn_o")

    def _weight(self, name: str) -> Any:
        return getattr(self, f"model_{name}_weight")

    def _project(self, x: Any, number: int, name: str) -> Any:
        return functional.linear(x, self._weight(f"layers_{number}_{name}_proj"))

    def _norm(self, x: Any, name: str) -> Any:
        return functional.rms_norm(x, x.shape[-1:], self._weight(name), self.epsilon)


def try_llama(trial: Trial) -> None:
    config, lengths = trial.program["config"], trial.program["prompts"]
    weights = {
        name: (torch.randn(n, device=trial.device) * n[-1] ** -0.5 + (len(n) == 1)).bfloat16()
        for name, n in llama_shapes(config).items()
    }
    write_llama(
        trial.scratch, config, lambda name: weights[name].cpu().view(torch.int16).numpy().tobytes()
    )

    def peer(dtype: Any, context: int) -> Llama:
        placed = {name: weight.to(trial.device, dtype) for name, weight in weights.items()}
        return Llama(config, placed, context)

    exact = peer(torch.float32, max(lengths) + ANSWER)
    for length in lengths:
        _check(trial, exact, length)
    del exact
    if not trial.emulated:
        torch.cuda.empty_cache()
    for length in trial.program["timed"]:
        decode = _time(trial, peer(torch.bfloat16, length + ANSWER), length)
        read = sum(2 * each.numel() for each in weights.values())
        trial.against_bandwidth(decode, read, f"decode after {length}")


def _check(trial: Trial, exact: Llama, length: int) -> None:
    """Random weights give near ties, so each token need only be about as likely as PyTorch's."""
    ids, tolerance = torch.randint(len(LETTERS), (length,)).tolist(), trial.program["tolerance"]
    logits = trial.scratch / "logits.npy"
    text = trial.run(
        *("--checkpoint", trial.scratch, "--raw", "--prompt", "".join(map(spell, ids))),
        *("--tokens", ANSWER, "--logits", logits),
    )
    words = re.findall(r"<(\d+)>|([a-z])", text)
    answer = [int(number) if number else LETTERS.index(letter) for number, letter in words]
    if len(answer) != ANSWER:
        raise Wrong(f"it printed {text!r} where {ANSWER} tokens were asked for")
    given = torch.tensor(ids + answer[:-1], device=trial.device)
    expected = exact(given, exact.places[: len(given)], every=True)[length - 1 :]
    trial.compare(f"the prefill of {length} tokens", np.load(logits), expected[0], tolerance)
    chosen = expected[range(ANSWER), answer].cpu().numpy()
    trial.compare("each decoded token's logit", chosen, expected.amax(1), 2 * tolerance)


def _time(trial: Trial, model: Llama, length: int) -> float:
    """Returns our seconds for a decoded token."""
    said = trial.run(
        "--checkpoint", trial.scratch, "--benchmark", trial.runs(5), "--length", length
    )
    rates = {phase: float(rate) for phase, rate in re.findall(r"(\w+) (\S+) tok/s", said)}
    prompt = torch.arange(length, device=trial.device)

    def step(tokens: Any, positions: Any) -> Any:
        return model(tokens, positions).argmax(-1, keepdim=True)

    def prefill(step: Step) -> float:
        return trial.seconds(lambda: int(step(prompt, prompt)), 5)

    def decode(step: Step) -> float:
        def answer() -> None:
            token, position = prompt[:1].clone(), prompt[-1:].clone()
            for _ in range(ANSWER):
                position = position + 1
                token = step(token, position).clone()  # a graph's next run overwrites its result
                int(token)  # ours too brings each token to the host

        return trial.seconds(answer, 5) / ANSWER

    for what, ours, theirs in (
        (f"prefill of {length}", length / rates["prefill"], prefill),
        (f"decode after {length}", 1 / rates["decode"], decode),
    ):
        trial.timings.append(Timing(what, ours, EAGER, theirs(step)))
        if COMPILED in trial.program["goals"].get(what, ()):  # each takes a minute to compile
            with trial.compiler() as compile:
                trial.timings.append(Timing(what, ours, COMPILED, theirs(compile(step))))
    return 1 / rates["decode"]
