"""What the build can ask for. Each command imports only what it needs."""

import importlib.util
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .reads import Reads
from .refusal import Refusal, blaming


def perform(request: dict[str, Any], answer: Path) -> None:
    command = {"export": _export, "trace": _trace, "finish": _finish, "lower": _lower}
    answer_with(command[request["command"]], request, answer)


def answer_with(
    command: Callable[[dict[str, Any], Reads], None], request: dict[str, Any], answer: Path
) -> None:
    """Answers with what the model read and its warnings, or with an error."""
    Refusal.answer = answer
    reads = Reads()
    try:
        with warnings.catch_warnings(record=True) as raised, blaming("the model was not exported"):
            warnings.simplefilter("ignore")
            warnings.simplefilter("default", UserWarning)
            command(request, reads)
    except Refusal as refusal:
        refusal.leave()
    else:
        own = (warning for warning in raised if warning.filename in reads.sources)
        notes = dict.fromkeys(f"{Path(w.filename).name}:{w.lineno}: {w.message}" for w in own)
        answer.write_text(json.dumps({**reads.answer(), "notes": list(notes)}))


def _export(request: dict[str, Any], reads: Reads) -> None:
    """All in the pinned toolchain."""
    from .archive import write_archive
    from .tracing import trace

    write_archive(trace(request, reads), Path(request["output"]))


def _trace(request: dict[str, Any], reads: Reads) -> None:
    """The first half, in the user's own interpreter."""
    if not importlib.util.find_spec("torch"):
        raise Refusal(f"{sys.executable} has no PyTorch. Install it there, or leave out python=.")
    from .tracing import trace

    trace(request, reads).save(Path(request["handover"]))
    reads.add_installed_packages()


def _finish(request: dict[str, Any], reads: Reads) -> None:
    """The second half, in the pinned toolchain."""
    from .archive import write_archive
    from .tracing import Traced

    write_archive(Traced.load(Path(request["handover"])), Path(request["output"]))


def _lower(request: dict[str, Any], reads: Reads) -> None:
    """A file in torch-mlir's dialects."""
    from .dialect_files import lower_file

    lower_file(Path(request["source"]), Path(request["output"]))
