"""Times llama's rebuild after each kind of edit, of the last commit against the release.

    .venv/bin/python benchmarks/rebuild_time.py

Each has a cache of its own, and each edit is one that it has not seen.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from checkouts import RELEASE, Checkout, compare, seconds

SCHEDULE = '{%% from "steps.mlir" import distribute %%}{{ distribute(kernel, [%d]) }}'
REWRITE = "def mine(module): module.root.attributes['mine.mark'] = '%d'\n"
OPTIONS = """\
    edit=lambda pipeline: pipeline.insert(Stage("mine", passes=[mine]), after="fuse"),
    schedules={"map_576_*": "mine.mlir"},
)"""
CHIPS = ("sm_86", "sm_89", "sm_90")

#: Takes a number that differs each time, and returns further arguments for the build.
Edit = Callable[["Llama", int], list[str]]


class Llama:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout, self.model = checkout, checkout.root / "models/llama"
        self.script = (self.model / "SConscript").read_text().rstrip().removesuffix(")")
        self.steps: list[str] = []
        self.edit_stage(0)
        self.edit_schedule(0)
        self.build()

    def edit_stage(self, round: int) -> list[str]:
        (self.model / "SConscript").write_text(REWRITE % round + self.script + OPTIONS)
        return ["until=mine"]

    def edit_schedule(self, round: int) -> list[str]:
        (self.model / "mine.mlir").write_text(SCHEDULE % 2**round)
        return []

    def add_comment(self, round: int) -> list[str]:
        with (self.model / "llama.mlir.jinja").open("a") as template:
            template.write(f"// comment {round}\n")
        return []

    def change_chip(self, round: int) -> list[str]:
        return [f"target={CHIPS[round - 1]}"]

    def build(self, *arguments: str) -> None:
        cache = f"cache={self.checkout.root}/cache"
        printed = self.checkout.scons("model=llama", "target=sm_80", cache, *arguments)
        self.steps = re.findall(r"^(\S+) .* s\)$", printed, re.MULTILINE)

    def time(self, edit: Edit, rounds: Iterator[int]) -> float:
        return seconds(partial(self.build, *edit(self, next(rounds))))


def main() -> None:
    edits: dict[str, tuple[Edit, int]] = {
        "one schedule": (Llama.edit_schedule, 5),
        "a comment in the model": (Llama.add_comment, 5),
        "another chip": (Llama.change_chip, len(CHIPS)),
        "a Python rewrite, until=": (Llama.edit_stage, 5),
    }
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = (Llama(Checkout(Path(folder), commit)) for commit in ("HEAD", RELEASE))
        for title, (edit, count) in edits.items():
            contestants = {
                name: partial(llama.time, edit, iter(range(1, count + 1)))
                for name, llama in (("ours", ours), ("the release", theirs))
            }
            compare(title, contestants, count)
            print("  we ran:", *ours.steps)


if __name__ == "__main__":
    main()
