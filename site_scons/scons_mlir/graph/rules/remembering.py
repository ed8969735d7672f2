"""What is learnt from a model's file before any stage runs, kept so a no-op need not read it."""

import contextlib
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import SCons.Action

from scons_mlir.graph.project import project
from scons_mlir.graph.signing.signature import digest_of
from scons_mlir.system.files import replacing

_WORTH_REMEMBERING = 2**18  # bytes of a model; a smaller one is read in milliseconds


def remembered(learn: Callable[[Path], Any], path: Path) -> Any:
    """`learn(path)`, or that as JSON gives it back."""
    if not path.is_file() or path.stat().st_size < _WORTH_REMEMBERING:
        return learn(path)
    key = digest_of([project().digests.of(file) for file in (path, Path(inspect.getfile(learn)))])
    kept = project().state / f"{learn.__name__}-{digest_of(project().name_of(path))[:32]}"
    with contextlib.suppress(OSError, ValueError, LookupError):
        return json.loads(kept.read_bytes())[key]
    found = learn(path)
    if SCons.Action.execute_actions:
        with contextlib.suppress(OSError), replacing(kept) as file:
            file.write_text(json.dumps({key: found}))
    return found
