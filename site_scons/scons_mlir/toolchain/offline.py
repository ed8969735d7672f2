"""Working without a network: offline mode, and the folder that `vendor` fills."""

import json
import os
from pathlib import Path

from scons_mlir.errors import UserError, require_format
from scons_mlir.system.files import replacing

OFFLINE = "SCONS_MLIR_OFFLINE"
VENDOR = "SCONS_MLIR_VENDOR"
#: Written last, so a folder that has it is complete.
VENDOR_MARK = "vendor.json"
VENDOR_FORMAT = 1


def is_offline() -> bool:
    asked = os.environ.get(OFFLINE, "").lower() not in ("", "0", "no", "false", "off")
    return asked or bool(os.environ.get(VENDOR))


def vendor_folder() -> Path | None:
    if not (chosen := os.environ.get(VENDOR)):
        return None
    folder = Path(chosen).expanduser().absolute()
    if not _is_marked(folder):
        raise UserError(
            f"{VENDOR} names {folder}, which `scons-mlir toolchain vendor` has not finished filling"
        )
    return folder


def require_fillable(folder: Path) -> None:
    """Other tools keep a file of that name too."""
    if (folder / VENDOR_MARK).exists() and not _is_marked(folder):
        raise UserError(f"{folder / VENDOR_MARK} is not ours to replace. Name another folder.")


def mark_filled(folder: Path) -> None:
    with replacing(folder / VENDOR_MARK) as partial:
        partial.write_text(json.dumps({"format": VENDOR_FORMAT}) + "\n")


def _is_marked(folder: Path) -> bool:
    try:
        found = json.loads((folder / VENDOR_MARK).read_bytes())["format"]
    except (OSError, ValueError, LookupError, TypeError):
        return False
    require_format(folder / VENDOR_MARK, found, VENDOR_FORMAT)
    return True


def lacking(what: str) -> UserError:
    """The error for something that only the network has."""
    if folder := vendor_folder():
        return UserError(
            f"{folder} ({VENDOR}) lacks {what}. "
            "Run `scons-mlir toolchain vendor` for this project on a machine with a network."
        )
    return UserError(
        f"{OFFLINE} is set, and this machine lacks {what}. Unset it, or set {VENDOR} to a folder "
        "that `scons-mlir toolchain vendor` has filled."
    )
