"""The rows of llama, against llama.cpp, PyTorch and the memory's bandwidth."""

import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from contestants import Peer, Setup, checkpoint_of, output_of
from figures import Figure, Round

from scons_mlir.kernels.machine import Machine

PROMPT, LONG_PROMPT = 80, 1024
ANSWER = 32  # the tokens that `llama --benchmark` decodes
#: Seconds after which a virtual machine has given the memory of the last run back to its host.
_IDLE = 3
#: The goals for decoding, as multiples of our speed with 16 bits.
_GAINS = {"Q8_0": 1.5, "Q4_0": 2.2}
_ALLOWED = "1.2 times the file, and the filled cache"


def llama(setup: Setup) -> Round:
    has_bf16 = Machine.named("native").has_bf16
    rounding = _build_copy(setup, "bf16", "activations=bf16") if has_bf16 else None
    built = setup.build("llama")
    checkpoint = checkpoint_of(built)
    weights = sum(file.stat().st_size for file in checkpoint.glob("*.safetensors"))
    f16 = _LlamaCpp(setup, checkpoint, "f16")
    bf16 = _LlamaCpp(setup, checkpoint, "bf16") if has_bf16 else None
    types = ("float32", "bfloat16")
    torches = [setup.peer("torch", "prefill", checkpoint, PROMPT, type) for type in types]
    torch = min(torches, key=Peer.seconds)
    in_torch = f"{torch.name}, {types[torches.index(torch)]}"
    any_problem = setup.problem("any", "reductions", "reduction_1d_static", "f32", 1024)
    generate = _generating(setup, built)

    def at_length(tokens: int, share: float) -> list[Figure]:
        bandwidth = setup.bench(any_problem)["peak"]["gb_per_s"]
        prefill, decode = _rates(setup, built, tokens)
        reads, writes = f"llama prefill, {tokens:,} tokens", f"llama decode after {tokens:,} tokens"
        figures = [
            Figure(writes, decode * weights / 1e9, "measured bandwidth", bandwidth, "GB/s", share),
            Figure(writes, decode, f16.name, f16.decode(tokens), "tok/s"),
            Figure(reads, prefill, f16.name, f16.prefill(tokens), "tok/s", 1.2),
        ]
        if tokens == PROMPT:
            figures.append(Figure(reads, prefill, in_torch, PROMPT / torch.seconds(), "tok/s"))
        if rounding and bf16:
            what, prefill = f"{reads}, `activations=bf16`", _rates(setup, rounding, tokens)[0]
            figures.append(Figure(what, prefill, bf16.name, bf16.prefill(tokens), "tok/s", 1.2))
        return figures

    def one_round() -> list[Figure]:
        figures = [*at_length(PROMPT, 0.8), *at_length(LONG_PROMPT, 0.7)]
        memory = _peak_private_bytes(generate) / 1e6
        time.sleep(_IDLE)
        first = _first_token(generate) * 1e3
        return [
            *figures,
            Figure(
                "llama, peak private memory", memory, "its weights", weights / 1e6, "MB", 1.5, True
            ),
            Figure("llama, first token", first, "the limit", 500, "ms", 1, True),
        ]

    return one_round


def quantized(setup: Setup) -> Round:
    """Both sides run the same GGUF file."""
    floats = _build_copy(setup, "floats")
    checkpoint = checkpoint_of(setup.build("llama"))
    peers = {kind: _LlamaCpp(setup, checkpoint, kind) for kind in _GAINS}
    built = {k: _build_copy(setup, k, f"checkpoint={peer.file}") for k, peer in peers.items()}
    config = json.loads((checkpoint / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    cached = 8 * config["num_hidden_layers"] * config["num_key_value_heads"] * head_size

    def of_kind(kind: str) -> list[Figure]:
        peer, name = peers[kind], f"llama {kind}"
        in_floats, (prefill, decode) = (
            _rates(setup, floats, PROMPT)[1],
            _rates(setup, built[kind], PROMPT),
        )
        long_prefill = _rates(setup, built[kind], LONG_PROMPT)[0]
        memory = _peak_private_bytes(_generating(setup, built[kind])) / 1e6
        allowed = (1.2 * peer.file.stat().st_size + cached * (PROMPT + ANSWER)) / 1e6
        return [
            Figure(f"{name}, decode", decode, peer.name, peer.decode(PROMPT), "tok/s", 1.2),
            Figure(f"{name}, decode", decode, "our 16 bits", in_floats, "tok/s", _GAINS[kind]),
            Figure(f"{name}, prefill of 80", prefill, peer.name, peer.prefill(PROMPT), "tok/s"),
            Figure(
                f"{name}, prefill of 1,024",
                long_prefill,
                peer.name,
                peer.prefill(LONG_PROMPT),
                "tok/s",
            ),
            Figure(f"{name}, peak private memory", memory, _ALLOWED, allowed, "MB", 1, True),
        ]

    return lambda: [figure for kind in _GAINS for figure in of_kind(kind)]


def _build_copy(setup: Setup, name: str, *variables: str) -> Path:
    """A copy, as the next build takes its place."""
    built, copy = setup.build("llama", *variables), setup.folder / name
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    (copy / "checkpoint").symlink_to(built.with_name("checkpoint").resolve())
    return Path(shutil.copy(built, copy))


def _generating(setup: Setup, built: Path) -> list[str]:
    options = ["--threads", setup.threads, "--tokens", str(ANSWER)]
    return [str(built), *options, "--raw", "--prompt", " the" * PROMPT]


def _runs(tokens: int) -> int:
    return 5 if tokens == PROMPT else 1


def _rates(setup: Setup, built: Path, tokens: int) -> tuple[float, float]:
    """Of the prefill, and of decoding after it."""
    options = ["--threads", setup.threads, "--benchmark", _runs(tokens), "--length", tokens]
    rates = dict(re.findall(r"(\w+) ([\d.]+) tok/s", output_of(built, *options)))
    return float(rates["prefill"]), float(rates["decode"])


class _LlamaCpp:
    def __init__(self, setup: Setup, checkpoint: Path, type: str) -> None:
        self.name, self.file = f"llama.cpp, {type}", setup.folder / f"{type}.gguf"
        bench = setup.options.llama_bench or setup.path("llama-cpp") / "build/bin/llama-bench"
        partial = self.file.with_name("partial.gguf")
        if not self.file.exists():
            if type in _GAINS:
                floats = _LlamaCpp(setup, checkpoint, "f16").file
                output_of(bench.with_name("llama-quantize"), floats, partial, type)
            else:
                converter = setup.path("llama-cpp") / "convert_hf_to_gguf.py"
                command, environment = setup.python(converter, checkpoint, f"--outtype={type}")
                environment["PYTHONPATH"] = str(setup.path("packages"))
                output_of(*command, "--outfile", partial, env=environment)
            partial.rename(self.file)
        self._command = [bench, "-m", self.file, "-t", setup.threads, "-o", "json"]

    def prefill(self, tokens: int) -> float:
        return self._rate("-r", _runs(tokens), "-p", tokens, "-n", 0)

    def decode(self, depth: int) -> float:
        return self._rate("-r", _runs(depth), "-p", 0, "-n", ANSWER, "-d", depth)

    def _rate(self, *test: object) -> float:
        (measured,) = json.loads(output_of(*self._command, *test))
        return float(statistics.median(measured["samples_ts"]))


def _first_token(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as run:
        assert run.stdout
        run.stdout.read(1)
        seconds = time.perf_counter() - start
        said = run.communicate()[1].decode()
    if f"prefill: {PROMPT} tokens" not in said:
        sys.exit(f"error: llama did not read a prompt of {PROMPT} tokens: {said}")
    return seconds


def _peak_private_bytes(command: list[str]) -> int:
    """All that no file backs. The kernel keeps no peak of it, so it is sampled."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            status = Path(f"/proc/{run.pid}/status").read_text()
            peak = max(peak, sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+) kB", status))))
            time.sleep(0.002)
    return peak * 1024
