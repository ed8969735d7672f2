"""Telling the user, on standard error, why the first build takes longer."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the bytes done so far. A log gets one line and no bar."""
    print(f"installing toolchain {label}: {total / 1e6:.0f} MB to download", file=sys.stderr)
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    with Progress(
        TextColumn(" "),
        BarColumn(),
        DownloadColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # it would go to standard error
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
