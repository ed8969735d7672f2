"""Counts, on the emulator, what one decoded token of llama asks of a GPU.

    .venv/bin/python benchmarks/llama_traffic.py [SCONS ARGUMENTS]

The figures are the difference between two runs, one of which makes one more token.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "build/llama/sm_80"
SCONS = [str(Path(sys.executable).with_name("scons")), "-s", "model=llama", "target=sm_80"]
#: The first token comes from the prefill, and the next two set the graph up.
WARM = 3


def counted_run(tokens: int) -> Counter[str]:
    with tempfile.NamedTemporaryFile("r") as file:
        settings = {
            "LD_LIBRARY_PATH": str(FOLDER / "emulator"),
            "SCONS_MLIR_EMULATOR_COUNTS": file.name,
        }
        command = [str(FOLDER / "llama"), "--raw", "--prompt", "1, 2, 3,", "--tokens", str(tokens)]
        done = subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
        counts = json.load(file)
    totals: Counter[str] = Counter()
    for numbers in (counts, *counts["kernels"].values()):
        totals.update({name: n for name, n in numbers.items() if isinstance(n, int)})
    totals["filled"] = sum(map(int, re.findall(rb"(\d+) tokens", done.stderr)))
    return totals


def main() -> None:
    subprocess.run([*SCONS, "emulate=yes", *sys.argv[1:]], cwd=ROOT, check=True)
    with ThreadPoolExecutor() as pool:
        fewer, more = pool.map(counted_run, (WARM, WARM + 1))
    token = more - fewer
    config = json.loads((FOLDER / "checkpoint/config.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    cache = 2 * layers * config.get("num_key_value_heads", heads) * head_size * 4 * more["filled"]
    weights = sum(file.stat().st_size for file in FOLDER.glob("checkpoint/*.safetensors"))

    print(f"kernels:        {token['launches']}, {token['launches'] / layers:.1f} for each layer")
    print(f"graph launches: {token['graph_launches']}, and {token['direct_launches']} others")
    print(f"waits:          {token['waits']}")
    print(f"on the bus:     {token['uploaded_bytes']} bytes up, {token['downloaded_bytes']} down")
    print(f"traffic:        {token['traffic'] / (weights + cache):.3f} of weights and filled cache")
    print(f"sectors used:   {token['traffic_used'] / token['traffic']:.1%} by launch")
    print(f"                {token['fetched_used'] / token['fetched']:.1%} by request")


if __name__ == "__main__":
    main()
