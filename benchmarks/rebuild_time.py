"""Times llama's rebuild after each kind of edit, and lists the steps that ran.

    .venv/bin/python benchmarks/rebuild_time.py

It edits a copy of the model in a temporary project. Timed builds have the cache off.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCONS = [str(Path(sys.executable).with_name("scons")), "-Q", "model=llama", "target=sm_80"]

SCHEDULE = '{%% from "steps.mlir" import distribute %%}{{ distribute(kernel, [%d]) }}'
REWRITE = "def mine(module): module.root.attributes['mine.mark'] = '%d'\n"
OPTIONS = """\
    edit=lambda pipeline: pipeline.insert(Stage("mine", passes=[mine]), after="fuse"),
    schedules={"map_576_*": "mine.mlir"},
)"""


class Copy:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.model = root / "models/llama"
        shutil.copy(ROOT / "SConstruct", root)
        shutil.copytree(ROOT / "models/llama", self.model)
        self.edit_stage(0)
        self.edit_schedule(0)
        self.build()

    def edit_stage(self, round: int) -> None:
        script = (ROOT / "models/llama/SConscript").read_text().rstrip().removesuffix(")")
        (self.model / "SConscript").write_text(REWRITE % round + script + OPTIONS)

    def edit_schedule(self, round: int) -> None:
        (self.model / "mine.mlir").write_text(SCHEDULE % 2**round)

    def add_comment(self, round: int) -> None:
        with (self.model / "llama.mlir.jinja").open("a") as template:
            template.write(f"// comment {round}\n")

    def remove_second_target(self, round: int) -> None:
        shutil.rmtree(self.root / "build/llama/sm_90", ignore_errors=True)

    def build(self, *arguments: str) -> str:
        command = [*SCONS, *arguments]
        return subprocess.check_output(command, cwd=self.root, text=True)

    def measure(self, title: str, edit: Callable[[int], None], *arguments: str) -> None:
        times = []
        for round in (1, 2, 3):
            edit(round)
            start = time.perf_counter()
            printed = self.build("cache=off", *arguments)
            times.append(time.perf_counter() - start)
        steps = re.findall(r"^(\S+) .* s\)$", printed, re.MULTILINE)
        print(f"{title:<26} {statistics.median(times):5.2f} s  {' '.join(steps)}", flush=True)


def main() -> None:
    print(f"{len(os.sched_getaffinity(0))} cores, median of 3")
    with tempfile.TemporaryDirectory() as folder:
        copy = Copy(Path(folder))
        copy.measure("nothing", lambda round: None)
        copy.measure("one schedule", copy.edit_schedule)
        copy.measure("a comment in the model", copy.add_comment)
        copy.measure("a second target", copy.remove_second_target, "target=sm_90")
        copy.measure("a Python rewrite, until=", copy.edit_stage, "until=mine")


if __name__ == "__main__":
    main()
