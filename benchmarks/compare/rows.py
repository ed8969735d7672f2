"""The rows of the table. Each prepares both sides, and returns a function that times one round."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from contestants import Ours, Peer, Setup, output_of

from scons_mlir.frontends.checkpoint import read_location

RESNET50 = "microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19"
GPT2 = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
TOKENS = 128
PROMPT, ANSWER = 80, 32  # the tokens of `llama --benchmark`
PRIMES = (1021, 1031, 1033)
REDUCTION = (123, 45678)


class Figure(NamedTuple):
    what: str
    ours: float
    against: str
    theirs: float
    unit: str
    goal: float = 1
    #: Whether the goal is the most that ours may be, as a share of theirs.
    is_limit: bool = False

    @property
    def ratio(self) -> float:
        """Of speeds, unless it is a limit."""
        is_time = self.unit == "ms" and not self.is_limit
        return self.theirs / self.ours if is_time else self.ours / self.theirs


Round = Callable[[], list[Figure]]


def _duel(setup: Setup, what: str, executable: Path, peer: Peer) -> Round:
    ours = Ours(setup, executable, peer)
    return lambda: [Figure(what, ours.seconds() * 1e3, peer.name, peer.seconds() * 1e3, "ms")]


def _weights(executable: Path) -> Path:
    """The checkpoint as it was published."""
    return read_location(executable.parents[1] / ".checkpoint-location").folder


def resnet18(setup: Setup) -> Round:
    built = setup.build("resnet18")
    return _duel(setup, "ResNet-18", built, setup.peer("onnx", "resnet18", _weights(built)))


def minilm(setup: Setup) -> Round:
    built = setup.build("minilm")
    peer = setup.peer("onnx", "minilm", _weights(built), TOKENS)
    return _duel(setup, f"MiniLM, {TOKENS} tokens", built, peer)


def resnet50(setup: Setup) -> Round:
    built = setup.build("transformers", f"checkpoint={RESNET50}")
    return _duel(setup, "ResNet-50", built, setup.peer("torch", "transformers", _weights(built), 0))


def gpt2(setup: Setup) -> Round:
    built = setup.build("transformers", f"checkpoint={GPT2}", f"length={TOKENS}")
    peer = setup.peer("torch", "transformers", _weights(built), TOKENS)
    return _duel(setup, f"GPT-2, {TOKENS} tokens", built, peer)


def matmul(setup: Setup) -> Round:
    built = setup.problem("primes", "matmul", "matmul", "f32", *PRIMES)
    what = f"matmul {'x'.join(map(str, PRIMES))}"
    return _duel(setup, what, built, setup.peer("torch", "matmul", *PRIMES))


def reduction(setup: Setup) -> Round:
    stub, (rows, columns) = ("reductions", "reduction_2d_static", "f32"), REDUCTION
    small = setup.problem("small", *stub, rows, columns)
    duel = _duel(
        setup, f"sums of {rows}x{columns}", small, setup.peer("torch", "row_sums", *REDUCTION)
    )
    many = -(-8 * _last_level_cache() // (4 * columns))
    large = setup.problem("large", *stub, many, columns)

    def one_round() -> list[Figure]:
        measured = setup.bench(large)
        ours, peak = measured["entries"][0]["gb_per_s"], measured["peak"]["gb_per_s"]
        what = f"sums of {many}x{columns}, 8 times the cache"
        return [*duel(), Figure(what, ours, "measured bandwidth", peak, "GB/s", 0.9)]

    return one_round


def _last_level_cache() -> int:
    """The bytes of all its instances."""
    caches = json.loads(output_of("lscpu", "--caches", "--bytes", "--json"))["caches"]
    return int(max(caches, key=lambda cache: int(cache["level"]))["all-size"])


def llama(setup: Setup) -> Round:
    built = setup.build("llama")
    weights = sum(file.stat().st_size for file in _weights(built).glob("*.safetensors"))
    llama_cpp = _LlamaCpp(setup, _weights(built))
    types = ("float32", "bfloat16")
    torches = [setup.peer("torch", "prefill", _weights(built), PROMPT, type) for type in types]
    torch = min(torches, key=Peer.seconds)
    in_torch = f"{torch.name}, {types[torches.index(torch)]}"
    any_problem = setup.problem("any", "reductions", "reduction_1d_static", "f32", 1024)
    command = [str(built), "--threads", setup.threads]
    generate = [*command, "--raw", "--prompt", " the" * PROMPT, "--tokens", str(ANSWER)]

    def one_round() -> list[Figure]:
        bandwidth = setup.bench(any_problem)["peak"]["gb_per_s"]
        rates = dict(re.findall(r"(\w+) ([\d.]+) tok/s", output_of(*command, "--benchmark", 5)))
        prefill, decode = float(rates["prefill"]), float(rates["decode"])
        reading, first = decode * weights / 1e9, f"llama prefill, {PROMPT} tokens"
        memory = _peak_private_bytes(generate)
        return [
            Figure("llama decode", decode, llama_cpp.NAME, llama_cpp.decode(), "tok/s"),
            Figure("llama decode", reading, "measured bandwidth", bandwidth, "GB/s", 0.75),
            Figure(first, prefill, llama_cpp.NAME, llama_cpp.prefill(), "tok/s"),
            Figure(first, prefill, in_torch, PROMPT / torch.seconds(), "tok/s"),
            Figure(
                "llama, peak private memory",
                memory / 1e6,
                "its weights",
                weights / 1e6,
                "MB",
                1.5,
                True,
            ),
            Figure(
                "llama, first token", _first_token(generate) * 1e3, "the limit", 500, "ms", 1, True
            ),
        ]

    return one_round


class _LlamaCpp:
    NAME = "llama.cpp, f16"

    def __init__(self, setup: Setup, checkpoint: Path) -> None:
        gguf = setup.folder / "f16.gguf"
        if not gguf.exists():
            partial = gguf.with_name("partial.gguf")
            converter = setup.path("llama-cpp") / "convert_hf_to_gguf.py"
            command, environment = setup.python(converter, checkpoint, "--outtype=f16")
            environment["PYTHONPATH"] = str(setup.path("packages"))
            output_of(*command, "--outfile", partial, env=environment)
            partial.rename(gguf)
        program = setup.options.llama_bench or setup.path("llama-cpp") / "build/bin/llama-bench"
        self._command = [program, "-m", gguf, "-t", setup.threads, "-r", 5, "-o", "json"]

    def prefill(self) -> float:
        return self._rate("-p", PROMPT, "-n", 0)

    def decode(self) -> float:
        return self._rate("-p", 0, "-n", ANSWER, "-d", PROMPT)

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


ROWS: dict[str, Callable[[Setup], Round]] = {
    row.__name__: row for row in (llama, resnet18, minilm, reduction, resnet50, gpt2, matmul)
}
