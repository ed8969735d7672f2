"""The file in which `tune` saves the schedules that won. It holds no path and no time."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.errors import UserError, require_format
from scons_mlir.kernels.templates import included_by, shortened
from scons_mlir.system.files import replacing

FORMAT = 1
SUFFIX = ".tuning.json"


class Winner(NamedTuple):
    #: The name of a built-in template, or None for the user's own.
    schedule: str | None
    parameters: Mapping[str, Any]
    #: The digest of the user's own script that this beat. After an edit, the script serves again.
    beats: str | None = None


def script_digest(script: Path | None) -> str | None:
    """The same after a checkout that changes the ends of lines."""
    if not script:
        return None
    text = "".join(file.read_text("utf-8-sig") for file in (script, *included_by(script)))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read_winners(file: Path) -> dict[str, dict[str, Winner]]:
    """By target, then by kernel."""
    if not file.exists():
        return {}
    try:
        stored = json.loads(file.read_bytes())
        require_format(shortened(file), stored["format"], FORMAT)
        return {
            target: {kernel: _winner(**fields) for kernel, fields in kernels.items()}
            for target, kernels in stored["targets"].items()
        }
    except json.JSONDecodeError as error:
        fault = f"{shortened(file)}:{error.lineno}: {error.msg}"
    except OSError as error:
        fault = f"{shortened(file)}: {error.strerror}"
    except (ValueError, KeyError, TypeError, AttributeError):
        fault = f"{shortened(file)} is not a tuning file"
    raise UserError(f"{fault}. Restore it, or delete it and run `tune` again.")


def write_winners(file: Path, winners: Mapping[str, Mapping[str, Winner]]) -> None:
    """A line for each kernel, so that changes read and merge well."""

    def line(kernel: str, winner: Winner) -> str:
        fields = {name: value for name, value in winner._asdict().items() if value is not None}
        return f"    {json.dumps(kernel)}: {json.dumps(fields)}"

    targets = ",\n".join(
        f'  "{target}": {{\n' + ",\n".join(line(*each) for each in sorted(won.items())) + "\n  }"
        for target, won in sorted(winners.items())
        if won
    )
    with replacing(file) as partial:
        partial.write_text(f'{{"format": {FORMAT}, "targets": {{\n{targets}\n}}}}\n')


def _winner(parameters: Any, schedule: Any = None, beats: Any = None) -> Winner:
    return Winner(schedule, dict(parameters.items()), beats)
