"""Times builds for sm_80, of the last commit against the release and against IREE.

    .venv/bin/python benchmarks/build_time.py [--iree PROGRAM] [--first-command] [FILE ...]

Each FILE is a further model. Everything is first built once, so that the toolchains, the
checkpoints and the shared runtime are there.
"""

import argparse
import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

from checkouts import RELEASE, Checkout, compare, run, seconds

LLAMA = ("model=llama", "target=sm_80")
_IREE = ("--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80", "-o", os.devnull)


def linalg_file(checkout: Checkout, model: str) -> Path:
    """Its weights are plain arguments."""
    checkout.scons(f"model={model}", "target=sm_80", "until=upgrade")
    (stage,) = (checkout.root / "build" / model).glob("*-upgrade.mlir")
    file = checkout.root.with_name(f"{model}.mlir")
    file.write_text(re.sub(r" \{scons_mlir.weight = [^}]*\}", "", stage.read_text()))
    return file


def clean_builds(checkouts: dict[str, Checkout], model: str | Path, iree: Path | None) -> None:
    contestants = {name: partial(each.clean_build, model) for name, each in checkouts.items()}
    for checkout in checkouts.values():
        checkout.scons(f"model={model}", "target=sm_80")
    if iree:
        contestants["IREE"] = partial(seconds, partial(run, iree, model, *_IREE, folder=Path()))
    compare(Path(model).name, contestants, rounds=5)


def nothing_to_do(checkouts: dict[str, Checkout], empty: Path) -> None:
    (empty / "SConstruct").touch()
    builds = {name: partial(checkout.scons, *LLAMA) for name, checkout in checkouts.items()}
    builds["SCons"] = partial(run, sys.executable, "-m", "SCons", "-Q", folder=empty)
    compare("nothing to do", {name: partial(seconds, each) for name, each in builds.items()}, 21)


def first_command(commit: str) -> float:
    """The CPU time of the README's first command, in a new checkout with an empty home."""
    with tempfile.TemporaryDirectory() as folder:
        checkout, before = Checkout(Path(folder), commit), os.times()
        run("./sconsw", *LLAMA, "run", folder=checkout.root, SCONS_MLIR_HOME=f"{folder}/home")
        return sum(os.times()[2:4]) - sum(before[2:4])


def emulated_token(checkout: Checkout) -> float:
    checkout.scons(*LLAMA, "emulate=yes")
    folder = checkout.root / "build/llama/sm_80"
    command = "./llama --raw --prompt Once --tokens 9 2>&1"
    said = run("sh", "-c", command, folder=folder, LD_LIBRARY_PATH="emulator")
    tokens, took = re.findall(r"decode: (\d+) tokens in ([\d.]+) s", said)[0]
    return float(took) / int(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iree", type=Path, help="iree-compile")
    parser.add_argument("--first-command", action="store_true", help="it takes minutes")
    parser.add_argument("files", nargs="*", type=Path)
    options = parser.parse_args()
    commits = {"ours": "HEAD", "the release": RELEASE}
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as empty:
        checkouts = {name: Checkout(Path(folder), commit) for name, commit in commits.items()}
        for model in ("resnet18", "minilm"):
            clean_builds(checkouts, linalg_file(checkouts["ours"], model), options.iree)
        for other in ("llama", *(file.absolute() for file in options.files)):
            clean_builds(checkouts, other, None)
        nothing_to_do(checkouts, Path(empty))
        compare("emulated token", {n: partial(emulated_token, c) for n, c in checkouts.items()}, 3)
    if options.first_command:
        compare("first command, CPU", {n: partial(first_command, c) for n, c in commits.items()}, 1)


if __name__ == "__main__":
    main()
