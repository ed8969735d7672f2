"""Printing from rules that run at the same time."""

import sys
import threading
from typing import Any

_printing = threading.Lock()


def say(text: str, file: Any = None) -> None:
    with _printing:
        print(text, file=file or sys.stdout, flush=True)
