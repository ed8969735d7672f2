"""Counts, on the emulator, what llama asks of a GPU for a decoded token and for a long prompt.

    .venv/bin/python benchmarks/llama_traffic.py [--decode] [SCONS ARGUMENTS]

A token's figures are the difference between two runs, one of which makes one more token.
--decode leaves the prompt out.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "build/llama/sm_80"
SCONS = [str(Path(sys.executable).with_name("scons")), "-s", "model=llama", "target=sm_80"]
#: The first token comes from the prefill, and the next two set the graph up.
WARM = 3
PROMPT, CHUNK = 512, 128


def counted(matrix_sizes: set[int], command: list[str]) -> Counter[str]:
    with tempfile.NamedTemporaryFile("r") as file:
        settings = {
            "LD_LIBRARY_PATH": str(FOLDER / "emulator"),
            "SCONS_MLIR_EMULATOR_COUNTS": file.name,
        }
        subprocess.run(
            command, cwd=FOLDER, env=os.environ | settings, check=True, stdout=subprocess.DEVNULL
        )
        counts = json.load(file)
    totals: Counter[str] = Counter()
    for numbers in (counts, *counts["kernels"].values()):
        totals.update({name: n for name, n in numbers.items() if isinstance(n, int)})
    for name, kernel in counts["kernels"].items():
        if "attention" in name:
            totals.update({f"attention_{key}": kernel[key] for key in ("blocks", "writes")})
        for argument in kernel["arguments"]:
            if argument["traffic"] / kernel["launches"] in matrix_sizes:
                totals["matrices"] += argument["traffic"]
    return totals


def generating(length: int, tokens: int) -> list[str]:
    """The default checkpoint's tokenizer gives each digit a token."""
    prompt = ("1234567890" * length)[:length]
    return ["./llama", "--raw", "--prompt", prompt, "--tokens", str(tokens)]


def decoding_at(position: int, times: int) -> list[str]:
    step = f"llama.decode(numpy.int32([5, {position}]));"
    return [sys.executable, "-c", "import llama, numpy;" + step * times]


def main() -> None:
    arguments = [each for each in sys.argv[1:] if each != "--decode"]
    has_prompt = len(arguments) == len(sys.argv[1:])
    subprocess.run([*SCONS, "emulate=yes", "build", "module", *arguments], cwd=ROOT, check=True)
    config = json.loads((FOLDER / "checkpoint/config.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    keys = config.get("num_key_value_heads", heads) * head_size
    lines = keys, heads * head_size, config["intermediate_size"], config["vocab_size"]
    matrix_sizes = {2 * config["hidden_size"] * count for count in lines}
    weights = sum(file.stat().st_size for file in FOLDER.glob("checkpoint/*.safetensors"))
    cached = 2 * layers * keys * (2 if "activations=bf16" in sys.argv else 4)

    commands = [generating(PROMPT if has_prompt else 1, 1), generating(1, 1)]
    commands += [generating(8, WARM + 1), generating(8, WARM)]
    commands += [decoding_at(2047, 2), decoding_at(2047, 1)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        prompt, least, *runs = pool.map(partial(counted, matrix_sizes), commands)
    token, deep = runs[0] - runs[1], runs[2] - runs[3]

    print("A decoded token")
    print(f"kernels:        {token['launches']}, {token['launches'] / layers:.1f} for each layer")
    print(f"graph launches: {token['graph_launches']}, and {token['direct_launches']} others")
    print(f"waits:          {token['waits']}")
    print(f"on the bus:     {token['uploaded_bytes']} bytes up, {token['downloaded_bytes']} down")
    for counts, depth in (token, 8 + WARM), (deep, 2048):
        share = counts["traffic"] / (weights + cached * depth)
        print(f"traffic:        {share:.3f} of weights and filled cache, at a depth of {depth}")
    print(f"sectors used:   {token['traffic_used'] / token['traffic']:.1%} by launch")
    print(f"                {token['fetched_used'] / token['fetched']:.1%} by request")
    print(f"attention:      {deep['attention_blocks'] / layers:.0f} blocks")
    if not has_prompt:
        return

    chunks, on_cores = PROMPT // CHUNK, prompt["tensor_multiply_adds"]
    print(f"\nA whole run with a prompt of {PROMPT} tokens")
    print(f"tensor cores:   {on_cores / (on_cores + prompt['multiply_adds']):.1%} of multiply-adds")
    print(f"weights read:   {prompt['matrices'] / weights:.2f} times")
    print(f"kernels:        {prompt['launches'] / layers / chunks:.1f} for each layer and chunk")
    print(f"graph launches: {prompt['graph_launches']}")
    print(f"waits:          {prompt['waits'] - least['waits']} more than for a prompt of 1 token")
    print(f"attention:      writes {prompt['attention_writes'] // layers // PROMPT} bytes a token")
    print(f"bank conflicts: {(prompt + deep)['bank_conflicts_in_loops']} in loops")


if __name__ == "__main__":
    main()
