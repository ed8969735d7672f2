"""Running one bundled program, and timing its peers in the same way."""

import functools
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from programs import BANDWIDTH, COMPILED

Work = Callable[[], object]
#: For one run of a program on a GPU, where a kernel that deadlocks would never end.
MOST_SECONDS = 600


class Wrong(Exception):
    """A program failed, or disagrees with PyTorch."""


@dataclass(frozen=True)
class Timing:
    what: str
    ours: float
    peer: str
    theirs: float


@dataclass
class Trial:
    name: str
    #: Its record in bundle.json.
    program: dict[str, Any]
    folder: Path
    scratch: Path
    #: Then PyTorch is on the CPU, and everything is timed once, to show that the timing runs.
    emulated: bool
    timings: list[Timing] = field(default_factory=list)

    @property
    def device(self) -> str:
        return "cpu" if self.emulated else "cuda"

    def runs(self, on_a_gpu: int) -> int:
        return 1 if self.emulated else on_a_gpu

    def say(self, text: str) -> None:
        print(f"{self.name}: {text}", flush=True)

    def run(self, *arguments: object) -> str:
        emulator = self.folder.with_name("emulator")
        variables = {"LD_LIBRARY_PATH": str(emulator)} if self.emulated else {}
        command = [str(word) for word in (self.folder / "program", *arguments)]
        limit = None if self.emulated else MOST_SECONDS
        done = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=limit
        )
        if done.returncode:
            raise Wrong(f"it ended with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def compare(self, what: str, found: Any, expected: Any, tolerance: float) -> None:
        """`tolerance` is a share of the largest expected value."""
        expected = expected.float().cpu().numpy()
        if found.shape != expected.shape:
            raise Wrong(f"{what} has the shape {found.shape}, and PyTorch's {expected.shape}")
        error = np.abs(found - expected).max() / np.abs(expected).max()
        if not error <= tolerance:  # so that NaN fails
            raise Wrong(f"{what} is {error:.1e} from PyTorch's; the limit is {tolerance:.0e}")
        self.say(f"{what} is within {error:.1e} of PyTorch's")

    def check_and_time(
        self, inputs: Sequence[Any], expected: Any, tolerance: float, *options: object
    ) -> float:
        """For the generic runner. Returns the median seconds of a run."""
        for position, tensor in enumerate(inputs):
            np.save(self.scratch / f"in{position}.npy", tensor.cpu().numpy())
            options += ("--input", self.scratch / f"in{position}.npy")
        said = self.run(*options, "--output", self.scratch, "--benchmark", self.runs(100))
        self.compare("the result", np.load(self.scratch / "0.npy"), expected, tolerance)
        return float(re.findall(r"P50 (\S+) ms", said)[0]) / 1e3

    def seconds(self, work: Work, runs: int = 100) -> float:
        """The median between two events around each run, as our runner takes it."""
        if self.emulated:
            started = time.perf_counter()
            work()
            return time.perf_counter() - started
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        seconds = []
        for _ in range(3 + runs):  # torch.compile records its graphs in the first few
            torch.cuda.synchronize()
            start.record()
            work()
            end.record()
            end.synchronize()
            seconds.append(start.elapsed_time(end) / 1e3)
        return float(statistics.median(seconds[3:]))

    def against(self, peer: str, ours: float, work: Work, what: str = "") -> None:
        self.timings.append(Timing(what, ours, peer, self.seconds(work)))

    def against_bandwidth(self, ours: float, bytes_read: int, what: str = "") -> None:
        self.timings.append(Timing(what, ours, BANDWIDTH, bytes_read / self.bandwidth))

    @functools.cached_property
    def bandwidth(self) -> float:
        """Bytes a second: the better of a copy and a sum, both far larger than any L2 cache."""
        source = torch.ones(2**20 if self.emulated else 2**28, device=self.device)
        target = torch.empty_like(source)
        copying = self.seconds(lambda: target.copy_(source), 20) / 2
        rate = 4 * len(source) / min(copying, self.seconds(source.sum, 20))
        if not self.emulated:
            self.say(f"the measured bandwidth is {rate / 1e9:.0f} GB/s")
        return rate

    @contextmanager
    def compiler(self) -> Iterator[Callable[[Any], Any]]:
        """Gives torch.compile. A machine where that cannot work still gets the other rows."""
        torch.compiler.reset()
        options = {"backend": "eager"} if self.emulated else {"mode": "reduce-overhead"}
        try:
            yield functools.partial(torch.compile, fullgraph=True, dynamic=False, **options)
        except Exception as error:  # it needs Triton and a C compiler, and fails in many ways
            self.say(f"{COMPILED} failed: {type(error).__name__}: {str(error)[:300]}")
