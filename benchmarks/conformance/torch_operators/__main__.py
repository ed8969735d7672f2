"""`python -m torch_operators PYTHON …`, where that interpreter has scons-mlir."""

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

from .cases import DTYPES, OPERATORS, draw
from .exporting import export, export_through_dialect
from .sweep import KINDS, OUT_OF_SCOPE, REFUSED, RIGHT, WRONG, Sweep, Verdict

_CASES_IN_A_BUILD = 180


def main() -> int:
    options = _parse(sys.argv[2:])
    warnings.simplefilter("ignore")
    logging.disable()
    route = export_through_dialect if options.dialect else export
    route(draw("add", "f32", 1, 0))  # so that each child need not load what an export uses
    gc.freeze()
    verdicts: list[Verdict] = []
    step = max(_CASES_IN_A_BUILD // (len(options.dtypes) * options.samples), 1)
    with tempfile.TemporaryDirectory() as folder:
        program = Program(sys.argv[1], Path(folder), options.target)
        sweep = Sweep(program, options.samples, options.seed, route)
        for start in range(0, len(options.operators), step):
            for verdict in sweep.judge(options.operators[start : start + step], options.dtypes):
                verdicts.append(verdict)
                if options.verbose or verdict.kind in (REFUSED, WRONG):
                    reason = textwrap.indent(f"\n{verdict.reason}".rstrip(), "    ")
                    print(f"{verdict.kind}: {verdict.case}{reason}", flush=True)
    return _summarise(verdicts, options.dtypes)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("pytorch.py", description="Runs PyTorch's operator database.")
    add = parser.add_argument
    add("patterns", metavar="OPERATOR", nargs="*", help="names, with * and ? (default: all)")
    add("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    add("--samples", type=_positive, default=1, help="for each operator and type (default: 1)")
    add("--choose", type=_positive, metavar="N", help="only this many operators, at random")
    add("--seed", type=int, default=0)
    add("--target", default="cpu", help="a GPU target runs on the emulator (default: cpu)")
    add("--dialect", action="store_true", help="go through a file in the torch dialect")
    add("--verbose", action="store_true", help="also list what is right or out of scope")
    options = parser.parse_args(arguments)
    matches = {pattern: fnmatch.filter(OPERATORS, pattern) for pattern in options.patterns or "*"}
    if unknown := [pattern for pattern, names in matches.items() if not names]:
        parser.error(f"the database has no {unknown[0]}. Its names are like nn.functional.relu.")
    names = list(dict.fromkeys(name for names in matches.values() for name in names))
    if options.choose:
        names = random.Random(options.seed).sample(names, min(options.choose, len(names)))
    options.operators = names
    return options


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def _summarise(verdicts: list[Verdict], dtypes: list[str]) -> int:
    """The status is 1 if a result is wrong, or if none is right."""
    print(
        f"\n| Type | {' | '.join(kind.capitalize() for kind in KINDS)} | Right, of those in scope |"
    )
    print("|---" * (len(KINDS) + 2) + "|")
    for dtype in [*dtypes, "all"]:
        counts = Counter(v.kind for v in verdicts if dtype in (v.case.dtype, "all"))
        share = counts[RIGHT] / max(counts.total() - counts[OUT_OF_SCOPE], 1)
        print(f"| {dtype} | {' | '.join(str(counts[kind]) for kind in KINDS)} | {share:.1%} |")
    reasons = Counter(verdict.reason for verdict in verdicts if verdict.kind == OUT_OF_SCOPE)
    print(
        "\nOut of scope:", ", ".join(f"{why} ({n})" for why, n in reasons.most_common()) or "none"
    )
    for kind in (REFUSED, WRONG):
        names = sorted({verdict.case.operator for verdict in verdicts if verdict.kind == kind})
        print(f"{kind.capitalize()}:", ", ".join(names) or "none")
    return int(counts[WRONG] > 0 or counts[RIGHT] == 0)


sys.exit(main())
