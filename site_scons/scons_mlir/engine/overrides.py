"""Overrides: copies of stages' outputs that the user edits, and that builds go on from.

`overrides/` beside an SConscript mirrors `build/`, without the numbers. Beside each copy, a small
JSON file has the digests of the inputs that it came from, and the model's source.
"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scons_mlir.errors import UserError, require_format
from scons_mlir.system.files import replacing

FOLDER = "overrides"
ORIGIN = ".origin"
FORMAT = 1


class Origin(NamedTuple):
    """A copy that the user made without `scons-mlir override` has neither."""

    inputs: Sequence[str | None] | None = None
    #: The model's source, from the project's root.
    model: str = ""


def copy_of(output: Path, overrides: Path) -> Path:
    """`output` starts from build/."""
    return overrides / output.with_name(re.sub(r"^\d+-", "", output.name))


def copy_of_step(output: Path, folder: Path) -> Path:
    """A single step's output may be anywhere. `folder` is that of its SConscript."""
    return folder / FOLDER / os.path.relpath(output, folder).replace("../", "__/")


def folder_for(model: str, name: Path, usual: Path, root: Path) -> Path:
    """Models of one name share `name` under build/. The first to be overridden has it here too."""
    own = usual / "@" / model.replace("../", "__/")
    copies = (file.with_suffix("") for file in (usual / name).rglob(f"*{ORIGIN}"))
    others = {read_origin(copy).model for copy in copies if copy.exists()} - {"", model}
    is_taken = any((root / other).exists() for other in others)
    return own if model and (is_taken or (own / name).is_dir()) else usual


def write_origin(copy: Path, origin: Origin) -> None:
    with replacing(origin_file(copy)) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **origin._asdict()}, indent=1) + "\n")


def read_origin(copy: Path) -> Origin:
    file = origin_file(copy)
    try:
        origin = json.loads(file.read_bytes())
        require_format(file, origin["format"], FORMAT)
        inputs = origin.get("inputs")
        return Origin(None if inputs is None else list(inputs), str(origin.get("model", "")))
    except FileNotFoundError:
        return Origin()
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{file} is damaged. Restore it, or delete it.") from None


def origin_file(copy: Path) -> Path:
    return copy.with_name(copy.name + ORIGIN)
