"""The row of llama, against llama.cpp, PyTorch and the memory's bandwidth."""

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


def llama(setup: Setup) -> Round:
    has_bf16 = Machine.named("native").has_bf16
    rounding = _build_with_bf16(setup) if has_bf16 else None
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
    generate = [str(built), "--threads", setup.threads, "--raw", "--prompt", " the" * PROMPT]
    generate += ["--tokens", str(ANSWER)]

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


def _build_with_bf16(setup: Setup) -> Path:
    """A copy, as the default build takes its place."""
    built, copy = setup.build("llama", "activations=bf16"), setup.folder / "bf16"
    shutil.rmtree(copy, ignore_errors=True)
    return Path(shutil.copytree(built.parent, copy, symlinks=True), built.name)


def _runs(tokens: int) -> int:
    return 5 if tokens == PROMPT else 1


def _rates(setup: Setup, built: Path, tokens: int) -> tuple[float, float]:
    """Of the prefill, and of decoding after it."""
    options = ["--threads", setup.threads, "--benchmark", _runs(tokens), "--length", tokens]
    rates = dict(re.findall(r"(\w+) ([\d.]+) tok/s", output_of(built, *options)))
    return float(rates["prefill"]), float(rates["decode"])


class _LlamaCpp:
    def __init__(self, setup: Setup, checkpoint: Path, type: str) -> None:
        self.name, gguf = f"llama.cpp, {type}", setup.folder / f"{type}.gguf"
        if not gguf.exists():
            partial = gguf.with_name("partial.gguf")
            converter = setup.path("llama-cpp") / "convert_hf_to_gguf.py"
            command, environment = setup.python(converter, checkpoint, f"--outtype={type}")
            environment["PYTHONPATH"] = str(setup.path("packages"))
            output_of(*command, "--outfile", partial, env=environment)
            partial.rename(gguf)
        program = setup.options.llama_bench or setup.path("llama-cpp") / "build/bin/llama-bench"
        self._command = [program, "-m", gguf, "-t", setup.threads, "-o", "json"]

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
