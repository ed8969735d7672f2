"""Runs our CPU programs and their fastest peers in turn, and prints a table of the ratios.

    .venv/bin/python benchmarks/compare --packages DIR --llama-cpp DIR [ROW ...]

docs/performance.md says how to get the peers.
"""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from contestants import ROOT, Setup
from figures import Figure
from rows import NETWORKS, ROWS

_MEAN_GOAL = 1.3


def main() -> int:
    parser = argparse.ArgumentParser("compare", description=__doc__.splitlines()[0])
    parser.add_argument("rows", metavar="ROW", nargs="*", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side (default: 5)")
    parser.add_argument("--packages", type=Path, help="has onnxruntime, onnx and sentencepiece")
    parser.add_argument("--llama-cpp", type=Path, help="its source, for the GGUF converter")
    parser.add_argument("--llama-bench", type=Path, help="default: build/bin/ in that source")
    parser.add_argument("--work", type=Path, default=ROOT / "build/compare", help="for its files")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {', '.join(unknown)}. Choose from: {', '.join(ROWS)}.")

    print(f"{options.threads} threads, medians of {options.rounds} rounds\n")
    print("| What | Ours | Against | Its figure | Ratio (least to most) | Goal | |")
    print("|---|---|---|---|---|---|---|", flush=True)
    met: list[bool] = []
    ratios = {}
    for name in options.rows or ROWS:
        rounds: dict[tuple[str, str], list[Figure]] = defaultdict(list)
        with ExitStack() as peers:
            one_round = ROWS[name](Setup(name, options, peers))
            for _ in range(options.rounds):
                for figure in one_round():
                    rounds[figure.what, figure.against].append(figure)
        met += map(report, rounds.values())
        ratios[name] = statistics.median(each.ratio for each in next(iter(rounds.values())))
    if NETWORKS.keys() <= ratios.keys():
        mean = statistics.geometric_mean(ratios[name] for name in NETWORKS)
        print(f"\nThe geometric mean of the networks is {mean:.2f}, and its goal {_MEAN_GOAL}.")
        met.append(mean >= _MEAN_GOAL)
    return 0 if all(met) else 1


def report(rounds: list[Figure]) -> bool:
    """Each ratio is taken within one round, as the machine's speed drifts."""
    first, ratios = rounds[0], [figure.ratio for figure in rounds]
    ours = statistics.median(figure.ours for figure in rounds)
    theirs = statistics.median(figure.theirs for figure in rounds)
    ratio = statistics.median(ratios)
    is_met = ratio <= first.goal if first.is_limit else ratio >= first.goal
    cells = [
        first.what,
        f"{ours:.4g} {first.unit}",
        first.against,
        f"{theirs:.4g} {first.unit}",
        f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{'at most' if first.is_limit else 'at least'} {first.goal:g}",
        "met" if is_met else "missed",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return is_met


if __name__ == "__main__":
    sys.exit(main())
