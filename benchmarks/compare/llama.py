"""The row of llama, against llama.cpp, PyTorch and the memory's bandwidth."""

import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from contestants import Peer, Setup, checkpoint_of, output_of
from figures import Figure, Round

PROMPT, ANSWER = 80, 32  # the tokens of `llama --benchmark`


def llama(setup: Setup) -> Round:
    built = setup.build("llama")
    weights = sum(file.stat().st_size for file in checkpoint_of(built).glob("*.safetensors"))
    llama_cpp = _LlamaCpp(setup, checkpoint_of(built))
    types = ("float32", "bfloat16")
    torches = [setup.peer("torch", "prefill", checkpoint_of(built), PROMPT, type) for type in types]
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
