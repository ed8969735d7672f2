"""Working without a network: offline mode, and the folder that `vendor` fills."""

import json
import os
from pathlib import Path

from scons_mlir.errors import UserError, require_format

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
    try:
        found = json.loads((folder / VENDOR_MARK).read_bytes())["format"]
    except (OSError, ValueError, LookupError, TypeError):
        raise UserError(
            f"{VENDOR} names {folder}, which `scons-mlir toolchain vendor` has not finished filling"
        ) from None
    require_format(folder / VENDOR_MARK, found, VENDOR_FORMAT)
    return folder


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
