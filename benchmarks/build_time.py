"""Times building llama for sm_80, a build with nothing to do, and a token on the emulator.

    .venv/bin/python benchmarks/build_time.py [reference]

`reference` also times the step-by-step recipe.
It first builds once, so that the toolchains, the checkpoint and the shared runtime are there.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCONS = [str(Path(sys.executable).with_name("scons")), "-s", "model=llama", "target=sm_80"]


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([*SCONS, *arguments], cwd=ROOT, check=True)
    return time.perf_counter() - start


def clean_build(*arguments: str) -> float:
    shutil.rmtree(ROOT / "build/llama")
    return seconds("cache=off", *arguments)


def emulated_token() -> float:
    command = [*SCONS, "emulate=yes", "run", "args=--raw --prompt Once --tokens 9"]
    report = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stderr
    tokens, took = re.findall(r"decode: (\d+) tokens in ([\d.]+) s", report)[0]
    return float(took) / int(tokens)


def main() -> None:
    seconds()
    print(f"{len(os.sched_getaffinity(0))} cores")
    recipe = clean_build("pipeline=reference") if "reference" in sys.argv[1:] else None
    tuned = statistics.median(clean_build() for _ in range(3))
    print(f"build, cache=off: {tuned:.1f} s")
    if recipe:
        print(f"by the recipe:    {recipe:.1f} s, {recipe / tuned:.1f} times as long")
    print(f"nothing to do:    {statistics.median(seconds() for _ in range(9)):.2f} s")
    print(f"emulated token:   {emulated_token():.2f} s")


if __name__ == "__main__":
    main()
