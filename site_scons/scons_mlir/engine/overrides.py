"""Overrides: copies of stages' outputs that the user edits, and that builds go on from.

`overrides/` beside an SConscript mirrors `build/`, without the numbers. Beside each copy, a small
JSON file has the digests of the inputs that it came from.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.errors import UserError, require_format
from scons_mlir.system.files import replacing

FOLDER = "overrides"
ORIGIN = ".origin"
FORMAT = 1


def copy_of(output: Path, overrides: Path) -> Path:
    """`output` starts from build/."""
    return overrides / output.with_name(re.sub(r"^\d+-", "", output.name))


def write_origin(copy: Path, inputs: Sequence[str | None]) -> None:
    with replacing(_origin_file(copy)) as partial:
        partial.write_text(json.dumps({"format": FORMAT, "inputs": inputs}, indent=1) + "\n")


def read_origin(copy: Path) -> list[str | None] | None:
    """None for a copy that the user made without `scons-mlir override`."""
    file = _origin_file(copy)
    try:
        origin = json.loads(file.read_bytes())
        require_format(file, origin["format"], FORMAT)
        return list(origin["inputs"])
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{file} is damaged. Restore it, or delete it.") from None


def _origin_file(copy: Path) -> Path:
    return copy.with_name(copy.name + ORIGIN)
