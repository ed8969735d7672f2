"""`python -m onnx_operators PYTHON …`, where that interpreter has scons-mlir."""

import torch  # noqa: F401  # isort: skip  # first, or NumPy loads the system's older libstdc++

import argparse
import fnmatch
import gc
import logging
import random
import sys
import tempfile
import textwrap
import warnings
from collections import Counter
from pathlib import Path

from harness.running import Program

from .cases import plain_cases
from .sweep import KINDS, RIGHT, WRONG, Sweep, Verdict, lower

_CASES_IN_A_BUILD = 64


def main() -> int:
    warnings.simplefilter("ignore")
    logging.disable()
    cases = plain_cases()
    options = _parse(sys.argv[2:], sorted(cases))
    lower("add", cases["add"])  # so that each child need not load what a lowering uses
    gc.freeze()
    verdicts: list[Verdict] = []
    with tempfile.TemporaryDirectory() as folder:
        sweep = Sweep(Program(sys.argv[1], Path(folder), options.target), cases)
        for start in range(0, len(options.names), _CASES_IN_A_BUILD):
            for verdict in sweep.judge(options.names[start : start + _CASES_IN_A_BUILD]):
                verdicts.append(verdict)
                if options.verbose or verdict.kind != RIGHT:
                    reason = textwrap.indent(f"\n{verdict.reason}".rstrip(), "    ")
                    print(f"{verdict.kind}: {verdict.name}{reason}", flush=True)
    counts = Counter(verdict.kind for verdict in verdicts)
    fixed = sum(bool(verdict.fixed) for verdict in verdicts if verdict.kind == RIGHT)
    print(f"\n{len(verdicts)} cases:", ", ".join(f"{counts[kind]} {kind}" for kind in KINDS))
    print(f"{counts[RIGHT] / len(verdicts):.1%} are right, {fixed} of them with fixed inputs")
    return int(counts[WRONG] > 0 or counts[RIGHT] == 0)


def _parse(arguments: list[str], names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("onnx_nodes.py", description="Runs ONNX's node tests.")
    add = parser.add_argument
    add("patterns", metavar="TEST", nargs="*", help="names, with * and ? (default: all)")
    add("--choose", type=int, metavar="N", help="only this many, at random")
    add("--seed", type=int, default=0)
    add("--target", default="cpu", help="a GPU target runs on the emulator (default: cpu)")
    add("--verbose", action="store_true", help="also list what is right")
    options = parser.parse_args(arguments)
    matches = {pattern: fnmatch.filter(names, pattern) for pattern in options.patterns or "*"}
    if unknown := [pattern for pattern, found in matches.items() if not found]:
        parser.error(f"there is no test {unknown[0]}. Their names are like add_bcast.")
    options.names = list(dict.fromkeys(name for found in matches.values() for name in found))
    if options.choose is not None:
        if not 0 < options.choose <= len(options.names):
            parser.error(f"--choose takes a number from 1 to {len(options.names)}")
        options.names = random.Random(options.seed).sample(options.names, options.choose)
    return options


sys.exit(main())
