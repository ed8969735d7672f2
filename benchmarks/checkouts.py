"""Copies of this project at two commits, to time side by side."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "3111291"
#: Users have byte code.
ENVIRONMENT = {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


class Checkout:
    """SCons finds the tool in its site_scons, so this Python serves both."""

    def __init__(self, folder: Path, commit: str) -> None:
        self.root = folder / commit
        self.root.mkdir()
        files = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=files, cwd=self.root, check=True)

    def scons(self, *arguments: str) -> str:
        return run(sys.executable, "-m", "SCons", "-Q", *arguments, folder=self.root)

    def clean_build(self, model: str | Path) -> float:
        """The shared runtime stays."""
        shutil.rmtree(self.root / "build" / Path(model).name, ignore_errors=True)
        return seconds(lambda: self.scons(f"model={model}", "target=sm_80", "cache=off"))


def run(*command: str | Path, folder: Path, **variables: str) -> str:
    environment = ENVIRONMENT | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(title: str, contestants: Mapping[str, Callable[[], float]], rounds: int) -> None:
    """They take turns. Prints the medians, and the first one's as a multiple of each other."""
    times = zip(*([each() for each in contestants.values()] for _ in range(rounds)), strict=True)
    (_, ours), *others = zip(contestants, map(statistics.median, times), strict=True)
    ratios = (f"{ours / theirs:.2f} of {name}'s {theirs:.2f} s" for name, theirs in others)
    print(f"{title:<28} {ours:6.2f} s  {', '.join(ratios)}", flush=True)
