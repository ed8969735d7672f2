"""Compares llama's perplexity with llama.cpp's, for the same GGUF files and the same text.

    .venv/bin/python benchmarks/perplexity.py LLAMA_PERPLEXITY TEXT FILE.gguf ...

As llama.cpp does, it cuts the text into windows and scores the second half of each. The tokens are
those of the `tokenizers` library, so the files' tokenizer must add no token of its own to a text.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from scons_mlir.toolchain import Toolchains

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build/llama/cpu"
WINDOW = 512

_TOKENIZE = """
import sys, tokenizers
print(tokenizers.Tokenizer.from_file("checkpoint/tokenizer.json").encode(sys.stdin.read()).ids)
"""
_SCORE = """
import json, sys, numpy as np, llama
losses = []
for window in np.int32(json.load(sys.stdin)):
    half = len(window) // 2
    llama.prefill(window[:half])
    for position in range(half, len(window) - 1):
        logits = llama.decode(np.int32([window[position], position]))[1].astype(float)
        losses.append(np.logaddexp.reduce(logits) - logits[window[position + 1]])
print(np.exp(np.mean(losses)))
"""


def output_of(*command: object, cwd: Path = FOLDER, **options: Any) -> str:
    return str(subprocess.check_output(list(map(str, command)), text=True, cwd=cwd, **options))


def ours(file: Path, text: str, windows: int, *variables: str) -> float:
    scons = [sys.executable, "-m", "SCons", "-s", "model=llama", "target=cpu", "module"]
    output_of(*scons, f"checkpoint={file}", *variables, cwd=ROOT)
    torch = Toolchains.for_project(ROOT)["torch"]
    python = [torch.tool("python"), "-c", _TOKENIZE]
    ids = json.loads(output_of(*python, input=text, env=torch.environment()))
    cut = [ids[number * WINDOW :][:WINDOW] for number in range(min(windows, len(ids) // WINDOW))]
    return float(output_of(sys.executable, "-c", _SCORE, input=json.dumps(cut)))


def theirs(program: Path, file: Path, text: Path, windows: int) -> float:
    options = ["-m", file, "-f", text, "-c", WINDOW, "--chunks", windows, "--no-escape"]
    said = output_of(program, *options, stderr=subprocess.STDOUT, cwd=ROOT)
    return float(re.findall(r"PPL = ([\d.]+)", said)[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("program", "text", "files"):
        count = "+" if name == "files" else None
        parser.add_argument(name, type=lambda given: Path(given).absolute(), nargs=count)
    parser.add_argument("--windows", type=int, default=12, help="the most to score (default: 12)")
    options = parser.parse_args()
    text, is_met = options.text.read_text(), True
    print("| File | Ours | With `activations=f32` | llama.cpp | Ratio |\n|---|---|---|---|---|")
    for file in options.files:
        exact = ours(file, text, options.windows, "activations=f32")
        default = ours(file, text, options.windows)
        peer = theirs(options.program, file, options.text, options.windows)
        print(f"| {file.stem} | {default:.4f} | {exact:.4f} | {peer:.4f} | {default / peer:.4f} |")
        is_met &= abs(default / peer - 1) <= 0.01
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
