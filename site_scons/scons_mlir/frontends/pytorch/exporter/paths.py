"""Which way a run goes through the model's own Python."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

_NOT_OWN = (sys.prefix, sys.base_prefix, str(Path(__file__).parent), "<")


def path_of(run: Callable[[], object]) -> set[tuple[str, int, int]] | None:
    """The instructions that it executes, outside installed packages. None if it fails."""
    path = set()

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code.co_filename.startswith(_NOT_OWN) or "site-packages" in code.co_filename:
            return None
        frame.f_trace_opcodes = True
        if event == "opcode":
            path.add((code.co_filename, code.co_firstlineno, frame.f_lasti))
        return trace

    earlier = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # or Python 3.12 reports none in the first run
    sys.settrace(trace)
    try:
        run()
    except Exception:
        return None
    finally:
        sys.settrace(earlier)
    return path
